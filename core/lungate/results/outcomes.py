"""Live results beside what came true. The PACS bridge writes these records, and the audit reads them."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from lungate.errors import LungateError
from lungate.files import write_atomically

FORMAT = 1


@dataclass(frozen=True)
class Case:
    """One study, for one condition. It holds no identifier, and no date but the month."""

    release: str
    month: str  # of the film, as 2026-03
    condition: str
    patient: int  # a number that means something only within one file
    positive: bool  # what came true
    probability: float
    flagged: bool  # at or above the threshold, even if the decision was indeterminate
    indeterminate: bool


class Group(NamedTuple):
    release: str
    condition: str
    month: str


def by_group(cases: Iterable[Case]) -> dict[Group, list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[Group(case.release, case.condition, case.month)].append(case)
    return dict(sorted(groups.items()))


def write_cases(file: Path, cases: Iterable[Case]) -> None:
    write_atomically(file, json.dumps({"format": FORMAT, "cases": list(map(asdict, cases))}).encode(), mode=0o600)


def read_cases(file: Path) -> list[Case]:
    try:
        stored = json.loads(file.read_bytes())
        if stored["format"] > FORMAT:
            raise LungateError(f"{file} has a newer format: upgrade Lungate")
        return [Case(**case) for case in stored["cases"]]
    except (ValueError, LookupError, TypeError) as error:
        raise LungateError(f"{file} is not a file that `lungate pacs outcomes` wrote") from error
