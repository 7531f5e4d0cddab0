"""From the lines of a table to rows, whose films are yet to be found."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from lungate.archives import stores
from lungate.pipeline.lungs import MASK_STYLES
from lungate.results.extent import OPACITY
from lungate.tables import cells as meaning
from lungate.tables.ages import read_age, read_date, says_child
from lungate.tables.labels import shows
from lungate.tables.paths import Paths, slashed
from lungate.tables.table import Table
from lungate_training.data.account import Account
from lungate_training.data.classes import Classes, classes_of, sentences_on
from lungate_training.data.opacity import OPACITY_COLUMNS, OpacityLabels, parse_labels
from lungate_training.data.row import ADULT_AGE, LOCAL, PERIODS, SPLITS, Names, Row

# A row names its film, its study, or else its patient and a day.
NAMINGS = (("path",), ("instance_uid",), ("study_uid",), ("accession",), ("patient", "date"))
# What a terminal would obey, and not show: control characters but for white space, and changes of direction.
CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_NO_PATH, _NO_OPACITY = Path(), OpacityLabels()


class Parser:
    """`classes` is None for a table that only describes films, and is not asked for their labels.

    `needs_date` makes a date that cannot be read a fault, and `needs_name` a row that names no film.
    """

    def __init__(
        self,
        table: Table,
        folder: Path,
        classes: Classes | None,
        findings: Sequence[str] = (),
        by: Sequence[str] = (),
        *,
        needs_date: bool = False,
        needs_name: bool = True,
    ) -> None:
        self.table, self._is_labelled = table, classes is not None
        self._needs_name = needs_name
        self.paths = Paths([*table.cells("path"), *table.cells("mask")], str(folder), table.options)
        self._findings = [name for name in findings if name in table.columns]
        self.by = {name: at for name in by if (at := table.place(name)) is not None}
        self._needs_date = needs_date or any(name in PERIODS and name not in self.by for name in by)
        self._classes: dict[str, str | None] = {}
        if classes is not None and "label" in table.columns:
            self._classes = classes_of(set(table.cells("label")), table.title("label"), classes, table.options)

    def rows(self, account: Account, problems: list[str]) -> dict[int, Row]:
        """The good rows, by line."""
        rows = {}
        for line in self.table.lines:
            try:
                if row := self._row(line):
                    rows[line] = row
                else:
                    account.leave_out("row", "with no result", f"line {line}")
            except ValueError as error:
                problems.append(f"line {line}: {error}")
        return rows

    def sentences(self, also: Sequence[int] = (), unread: Sequence[str] = ()) -> list[str]:
        """The caller reads the columns at `also` itself, and has no use for those named in `unread`."""
        used = set(self.table.columns) - set(unread)
        if not self._is_labelled:
            used -= {"label", "mask", "mask_style"}
        if not (self._needs_date or "birth_date" in used or "path" not in used):
            used -= {"date"}
        account = self.table.account(used, [*self.by.values(), *also])
        return [*account, *self.paths.account(), *sentences_on(self._classes)]

    def no_file(self, name: str, cell: str) -> str:
        return f"the {name} {slashed(cell)!r} is no file ({self.paths.advice(cell)})"

    def with_whole_path(self, row: Row) -> Row:
        """So that two tables give one file the same name."""
        if not row.names.file:
            return row
        whole = stores.absolute(self.paths.read(row.names.file))
        return row if whole == row.names.file else replace(row, names=row.names._replace(file=whole))

    def _row(self, line: int) -> Row | None:
        cells = self.table.known(line)
        if CONTROLS.search("".join(cells.values())):
            raise ValueError(f"the {next(n for n in cells if CONTROLS.search(cells[n]))} holds a control character")
        label = self._classes[self.table.lines[line][self.table.columns["label"]]] if self._classes else ""
        findings, opacity = self._findings_of(cells), self._opacity_of(cells)
        if findings.get(OPACITY) is False and opacity.shows_opacity:
            raise ValueError(f"{OPACITY} is 0, but the film has boxes or an extent above 0")
        if label is None and not findings and opacity == _NO_OPACITY:
            return None
        if self._needs_name and not any(cells.keys() >= set(naming) for naming in NAMINGS):
            naming = next(naming for naming in NAMINGS if self.table.columns.keys() >= set(naming))
            raise ValueError(f"the {' or the '.join(naming)} is missing")
        if self._is_labelled and not label and not self._findings:
            raise ValueError("the label is missing")
        names = Names(
            slashed(cells.get("path", "")),
            cells.get("instance_uid", ""),
            cells.get("study_uid", ""),
            "" if "path" in cells and meaning.is_rounded_id(cells.get("accession", "")) else _id(cells, "accession"),
        )
        age, born = read_age(self.table, cells)
        return Row(
            where=f"line {line}",
            path=_NO_PATH,
            label=label or "",
            patient=_id(cells, "patient"),  # or a spreadsheet could move the patient to another split
            source=meaning.word(cells.get("source", "")) or LOCAL,
            view=meaning.view(cells.get("view", "")),
            sex=meaning.sex(cells.get("sex", "")),
            age=age,
            child=says_child(cells) or (age is not None and age < ADULT_AGE),
            mask_style=_choice(cells, "mask_style", MASK_STYLES) or MASK_STYLES[0],
            split=_choice(cells, "split", SPLITS),
            findings=findings,
            opacity=opacity,
            names=names,
            date=self._date_of(cells, is_needed=self._needs_date or (self._needs_name and not any(names))),
            born=born,
            columns={name: self.table.lines[line][at] for name, at in self.by.items()},
        )

    def _date_of(self, cells: Mapping[str, str], *, is_needed: bool) -> date | None:
        try:
            return read_date(self.table, cells["date"]) if "date" in cells else None
        except ValueError:
            if is_needed:
                raise
            return None

    def _findings_of(self, cells: Mapping[str, str]) -> dict[str, bool]:
        known = {}
        for name in self._findings:
            cell = cells.get(name, "")
            try:
                present = shows(cell, self.table.options, name)
            except ValueError as error:
                raise ValueError(f"{name} is {cell!r}, and {error}") from None
            if present is not None:
                known[name] = present
        return known

    def _opacity_of(self, cells: Mapping[str, str]) -> OpacityLabels:
        if cells.keys().isdisjoint(OPACITY_COLUMNS):
            return _NO_OPACITY
        return parse_labels({name: cells.get(name, "") for name in OPACITY_COLUMNS})


def joins_by_date(table: Table) -> bool:
    """Whether its rows may have to find their films by patient and date."""
    names = table.columns.keys()
    return names >= {"patient", "date"} and names.isdisjoint(["path", "instance_uid", "study_uid"])


def _id(cells: Mapping[str, str], name: str) -> str:
    if name not in cells:
        return ""
    if meaning.is_rounded_id(cells[name]):
        raise ValueError(f"a spreadsheet has rounded the {name}'s id: format that column as text")
    return meaning.plain_id(cells[name])


def _choice(cells: Mapping[str, str], name: str, allowed: Sequence[str]) -> str:
    chosen = meaning.word(cells.get(name, ""))
    chosen = {"val": "validation", "valid": "validation", "training": "train", "testing": "test"}.get(chosen, chosen)
    if chosen and chosen not in allowed:
        raise ValueError(f"the {name} {cells[name]!r} is none of {', '.join(allowed)}")
    return chosen
