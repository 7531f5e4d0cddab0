"""Reading a CSV file of outcomes. Its errors name lines and columns, and never quote a cell."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

from lungate.errors import LungateError
from lungate.tables import UNKNOWN, Table, TableError, is_rounded_id, read_table, truth, word

_KEYS = {
    "accession": ("accession", "accession_number", "accessionnumber", "accession_no"),
    "study_uid": ("study_uid", "study_instance_uid", "studyinstanceuid"),
    "patient_id": ("patient_id", "patientid", "patient", "mrn"),
    "date": ("date", "sample_date", "test_date", "collection_date"),
}
_CONDITIONS = {
    "covid": ("covid19", "covid_19", "pcr", "pcr_result", "sars_cov_2"),
    "lung_opacity": ("opacity",),
}
_VERDICTS = dict.fromkeys(("positive", "pos", "detected", "present"), True)
_VERDICTS |= dict.fromkeys(("negative", "neg", "not_detected", "absent"), False)
_UNDECIDED = {"pending", "inconclusive", "indeterminate", "invalid"}
_DATE = re.compile(r"([0-9]{4})([-/.]?)([0-9]{2})\2([0-9]{2})(?:[ T].*)?")
_MOST_PROBLEMS = 20  # that are shown


@dataclass(frozen=True)
class Verdict:
    """One line. It names its study, or else its patient and a day."""

    line: int
    conditions: dict[str, bool]  # those that it decides
    study_uid: str = ""
    accession: str = ""
    patient_id: str = ""
    day: date | None = None


class OutcomesError(LungateError):
    def __init__(self, file: Path, problems: list[str]) -> None:
        shown = problems[:_MOST_PROBLEMS]
        if rest := len(problems) - len(shown):
            shown.append(f"and {rest} more")
        super().__init__("\n  ".join([f"{file} was not taken in:", *shown]))


def read_verdicts(file: Path, conditions: Collection[str], date_format: str | None) -> list[Verdict]:
    """`conditions` are those that the stored results have a score for. Other columns are ignored."""
    table = _read(file)
    names = list(map(_column, table.header))
    by_name = {_column(condition): condition for condition in conditions}
    if twice := sorted(name for name in (*_KEYS, *by_name) if names.count(name) > 1):
        raise OutcomesError(file, [f"two columns give the {twice[0]}"])
    if not by_name.keys() & set(names):
        raise OutcomesError(file, [f"no column is named for what the results score: {', '.join(sorted(conditions))}"])
    verdicts, problems = [], []
    for line, cells in table.lines.items():
        try:
            if any(cells[len(names) :]):
                raise ValueError("there are more cells than columns: quote any cell that holds the delimiter")
            known = {name: cell for name, cell in zip(names, cells, strict=False) if cell.casefold() not in UNKNOWN}
            verdicts.append(_verdict(line, known, by_name, date_format))
        except ValueError as error:
            problems.append(f"line {line}: {error}")
    if problems:
        raise OutcomesError(file, problems)
    return verdicts


def _read(file: Path) -> Table:
    try:
        table = read_table(file, _column, _names_a_study)
    except TableError as error:
        raise OutcomesError(file, [str(error)]) from error
    if table is None:
        wanted = "'accession', 'study_uid', or 'patient_id' and 'date', beside one for the outcome"
        raise OutcomesError(file, [f"no line names the columns {wanted}"])
    return table


def _names_a_study(names: Collection[str]) -> bool:
    return "accession" in names or "study_uid" in names or ("patient_id" in names and "date" in names)


def _column(title: str) -> str:
    name = word(title.strip().strip('"'))
    return next((column for column, others in (_KEYS | _CONDITIONS).items() if name in others), name)


def _verdict(line: int, cells: Mapping[str, str], conditions: Mapping[str, str], date_format: str | None) -> Verdict:
    decided = {}
    for name, condition in conditions.items():
        if name in cells and word(cells[name]) not in _UNDECIDED:
            decided[condition] = _is_positive(cells[name], name)
    if not decided:
        return Verdict(line, {})
    for name in ("accession", "patient_id"):
        if is_rounded_id(cells.get(name, "")):
            raise ValueError(f"a spreadsheet has rounded the {name}: format that column as text")
    if "study_uid" in cells or "accession" in cells:
        return Verdict(line, decided, cells.get("study_uid", ""), cells.get("accession", ""))
    if not _names_a_study(cells):
        raise ValueError("it has no accession number, no study UID, and no patient ID with a date")
    return Verdict(line, decided, patient_id=cells["patient_id"], day=_day(cells["date"], date_format))


def _is_positive(cell: str, name: str) -> bool:
    positive = _VERDICTS.get(word(cell), truth(cell))
    if positive is None:
        raise ValueError(f"{name} must be positive or negative, detected or not detected, 1 or 0, yes or no, or blank")
    return positive


def _day(cell: str, date_format: str | None) -> date:
    with suppress(ValueError):  # whose message would quote the cell
        if date_format:
            return datetime.strptime(cell, date_format).date()
        if match := _DATE.fullmatch(cell):
            return date(int(match[1]), int(match[3]), int(match[4]))
    if date_format:
        raise ValueError(f"the date is not of the form {date_format}")
    raise ValueError("write the date with the year first, as 2026-03-31, or give its form, as --date-format %d/%m/%Y")
