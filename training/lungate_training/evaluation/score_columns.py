"""Which columns of a table hold scores and thresholds, and what their cells say."""

import math
from dataclasses import dataclass

import numpy as np

from lungate.arrays import Array
from lungate.tables.cells import UNKNOWN, number
from lungate.tables.labels import verdict
from lungate.tables.sheets import TableError
from lungate.tables.table import Table

NAMES = ("score", "threshold")  # for --column
TARGET = ""  # stands for the condition of the label, which only the labels can name in another's table
_PROBABILITY = "_probability"


@dataclass(frozen=True)
class ScoreColumn:
    at: int
    threshold_at: int | None


@dataclass(frozen=True)
class ScoreColumns:
    by_condition: dict[str, ScoreColumn]
    target: str | None  # if the table names it
    classes: tuple[str, ...] = ()

    @property
    def findings(self) -> list[str]:
        return [name for name in self.by_condition if name != TARGET]


def find_scores(table: Table) -> ScoreColumns:
    """Every condition in a table of Lungate's, or else the one score of anybody's."""
    names = [title.removesuffix(_PROBABILITY) for title in table.header if title.endswith(_PROBABILITY)]
    found, target = {}, only_value(table, "target")
    if target not in names:
        target = None
    for name in names:
        threshold_at = table.place("threshold" if name == target else f"{name}_threshold")
        if threshold_at is not None:
            found[TARGET if name == target else name] = ScoreColumn(
                table.header.index(name + _PROBABILITY), threshold_at
            )
    if found and "score" not in dict(table.options.columns):
        return ScoreColumns(found, target, tuple(name for name in names if name not in found))
    if "score" not in table.columns:
        titles = ", ".join(filter(None, table.header))
        raise TableError(f"no column is called 'score'. Give --column score=TITLE, with one of {titles}")
    at = table.columns["score"]
    # Where each score has a threshold of its own, the column called `threshold` may be another score's.
    chosen = ScoreColumn(at, None if found else table.columns.get("threshold"))
    return ScoreColumns({TARGET: next((each for each in found.values() if each.at == at), chosen)}, None)


def titles_of_scores(header: list[str]) -> list[str]:
    """With those of their thresholds and their labels."""
    names = [title.removesuffix(_PROBABILITY) for title in header if title.endswith(_PROBABILITY)]
    return [name + suffix for name in names for suffix in (_PROBABILITY, "_threshold", "")]


def read_numbers(table: Table, at: int, problems: list[str]) -> Array:
    """One for each line, which is not a number where the cell is blank."""
    values = np.full(len(table.lines), np.nan)
    for index, (line, cells) in enumerate(table.lines.items()):
        if cells[at].casefold() in UNKNOWN:
            continue
        value = number(cells[at].removesuffix("%").strip())
        if value is None or not math.isfinite(value):
            problems.append(f"line {line}: the {table.header[at]} is no number")
        else:
            values[index] = value / 100 if cells[at].endswith("%") else value
    return values


def read_threshold(table: Table, column: ScoreColumn, problems: list[str]) -> float:
    title = table.header[column.at]
    advice = f"give the {title} from which a film counts as flagged, with --threshold"
    if column.threshold_at is None:
        raise TableError(f"it states no threshold: {advice}")
    values = read_numbers(table, column.threshold_at, problems)
    stated = np.unique(values[~np.isnan(values)])
    if len(stated) != 1:
        raise TableError(f"it states {len(stated)} thresholds for one score: {advice}")
    return float(stated[0])


def read_indeterminate(table: Table) -> Array:
    decisions, marks = cells_under(table, "decision"), cells_under(table, "indeterminate")
    pairs = zip(decisions, marks, strict=True)
    return np.array([decision == "indeterminate" or bool(mark and verdict(mark)) for decision, mark in pairs], bool)


def cells_under(table: Table, title: str) -> list[str]:
    """They are blank if there is no such column."""
    at = table.place(title)
    return ["" if at is None else cells[at] for cells in table.lines.values()]


def only_value(table: Table, title: str) -> str | None:
    """Of a column that says the same on every line that it speaks of."""
    values = set(cells_under(table, title)) - {""}
    return values.pop() if len(values) == 1 else None
