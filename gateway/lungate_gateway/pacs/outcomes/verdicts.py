"""Reading a spreadsheet of outcomes. Its errors name lines and columns, and never quote a cell."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from lungate.tables.ages import read_date
from lungate.tables.cells import is_rounded_id
from lungate.tables.columns import key
from lungate.tables.labels import USUAL_CLASSES, relabelled, shows, spelt_out
from lungate.tables.options import TableOptions
from lungate.tables.problems import DataError, naming
from lungate.tables.sheets import TableError
from lungate.tables.table import Table, check_columns, read_table

_NAMINGS = (("accession",), ("study_uid",), ("patient", "date"))


@dataclass(frozen=True)
class Verdict:
    """One line. It names its study, or else its patient and a day."""

    line: int
    conditions: dict[str, bool]  # those that it decides
    study_uid: str = ""
    accession: str = ""
    patient_id: str = ""
    day: date | None = None


def read_verdicts(file: Path, is_target: Mapping[str, bool], reading: TableOptions) -> tuple[list[Verdict], list[str]]:
    """The verdicts, and sentences on how the file was understood. `is_target` has each condition that is scored."""
    with naming(file):
        # A column called covid is one of the usual titles of the label.
        table = read_table(file.read_bytes(), reading, _NAMINGS, [name for name in is_target if name != "covid"])
        check_columns(reading, [table], is_target)
        columns = _columns_of(table, is_target)
    verdicts, problems = [], []
    for line in table.lines:
        try:
            verdicts.append(_verdict(table, line, columns))
        except ValueError as error:
            problems.append(f"line {line}: {error}")
    if problems:
        raise DataError(file, problems)
    account = table.account(["accession", "study_uid", "patient", "date", *columns.values()])
    for condition in columns:
        answers = [verdict.conditions.get(condition) for verdict in verdicts]
        account.append(f"Lines with {condition}: {answers.count(True):,}. Without: {answers.count(False):,}.")
    return verdicts, account


def _columns_of(table: Table, is_target: Mapping[str, bool]) -> dict[str, str]:
    """The column that decides each condition."""
    columns = {name: name for name in is_target if name in table.columns}
    if "label" in table.columns:
        meant = ["covid"] if "cov" in key(table.title("label")) else [name for name in is_target if is_target[name]]
        if len(meant) == 1 and meant[0] in is_target:
            columns.setdefault(meant[0], "label")
    if not columns:
        scored = ", ".join(sorted(is_target))
        raise TableError(f"no column is named for what the results score: {scored}. Name one with --column NAME=TITLE")
    return columns


def _verdict(table: Table, line: int, columns: Mapping[str, str]) -> Verdict:
    cells, decided = table.known(line), {}
    for condition, column in columns.items():
        cell = table.lines[line][table.columns[column]]
        if column == "label" and spelt_out(relabelled(cell, table.options) or cell) in USUAL_CLASSES - {condition}:
            decided[condition] = False
            continue
        try:
            if (positive := shows(cell, table.options, condition)) is not None:
                decided[condition] = positive
        except ValueError as error:
            raise ValueError(f"{condition} {error}") from None
    if not decided:
        return Verdict(line, {})
    for name in ("accession", "patient"):
        if is_rounded_id(cells.get(name, "")):
            raise ValueError(f"a spreadsheet has rounded the {name}: format that column as text")
    if "study_uid" in cells or "accession" in cells:
        return Verdict(line, decided, cells.get("study_uid", ""), cells.get("accession", ""))
    if "patient" not in cells or "date" not in cells:
        raise ValueError("it has no accession number, no study UID, and no patient ID with a date")
    return Verdict(line, decided, patient_id=cells["patient"], day=read_date(table, cells["date"]))
