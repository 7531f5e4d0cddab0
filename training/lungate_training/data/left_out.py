"""Films that are not trained on, and telling the user why."""

import csv
import io
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lungate.files import write_atomically
from lungate.plurals import counted
from lungate.terminal import printable
from lungate_training.data.films import Film

log = logging.getLogger(__name__)
_NAMED = 5  # films for each reason, in the log


@dataclass(frozen=True)
class LeftOut:
    film: Film
    reason: str
    detail: str = ""


def log_left_out(left_out: Sequence[LeftOut]) -> None:
    by_reason = defaultdict(list)
    for each in left_out:
        by_reason[each.reason].append(f"{each.film.where} ({each.detail})" if each.detail else each.film.where)
    for reason, places in by_reason.items():
        more = f" and {len(places) - _NAMED} more" if len(places) > _NAMED else ""
        films, named = counted(len(places), "film"), ", ".join(places[:_NAMED])
        log.warning("Left out %s, because %s: %s%s", films, printable(reason), named, more)


def write_left_out(left_out: Sequence[LeftOut], file: Path) -> None:
    table = csv.writer(text := io.StringIO())
    table.writerow(["where", "path", "reason", "detail"])
    table.writerows([each.film.where, each.film.file, each.reason, each.detail] for each in left_out)
    write_atomically(file, text.getvalue().encode(errors="replace"), mode=0o600)  # a path may name a patient
