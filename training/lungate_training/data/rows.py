"""A manifest or a tree of class folders, as rows with their films' files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lungate.imaging.sources import films_in
from lungate.tables.columns import USUAL, key
from lungate.tables.labels import class_name, is_undecided, relabelled, verdict
from lungate.tables.options import AS_IT_COMES, TableOptions
from lungate.tables.problems import naming
from lungate.tables.sheets import TableError
from lungate.tables.table import Table, check_columns, read_table
from lungate.terminal import printable
from lungate_training.data.account import Account
from lungate_training.data.classes import NO_CLASSES, Classes, classes_of, sentences_on
from lungate_training.data.opacity import OPACITY_COLUMNS
from lungate_training.data.parsing import CONTROLS, NAMINGS, Parser
from lungate_training.data.row import Names, Row


def read_rows(
    origin: Path,
    findings: Sequence[str] = (),
    *,
    reading: TableOptions = AS_IT_COMES,
    classes: Classes = NO_CLASSES,
    by: Sequence[str] = (),
    account: Account | None = None,
) -> tuple[list[Row], list[str]]:
    """The good rows, and what is wrong with the others. `by` names the columns to keep in `Row.columns`."""
    account = account or Account()
    if origin.is_dir():
        return _read_folders(origin, reading, classes, account)
    table = open_labelled(origin, reading, findings)
    with naming(origin):
        check_columns(reading, [table], [*findings, *OPACITY_COLUMNS, *by])
    parser, problems = Parser(table, origin.parent, classes, findings, by), list[str]()
    rows: dict[Path, Row] = {}
    for line, row in parser.rows(account, problems).items():
        cells = table.known(line)
        try:
            if "path" not in cells:
                raise ValueError("the path is missing")
            path = parser.file("path", cells["path"])
            if first := rows.get(real := path.resolve()):
                raise ValueError(f"this file is already on {first.where}")
            rows[real] = replace(row, path=path, mask=parser.file("mask", cells["mask"]) if "mask" in cells else None)
        except ValueError as error:
            problems.append(f"{row.where}: {error}")
    account.sentences += parser.sentences()
    return list(rows.values()), problems


def open_labelled(file: Path, reading: TableOptions, findings: Sequence[str], further: Sequence[str] = ()) -> Table:
    """A table that names films or studies, and has their labels or one of the findings."""
    with naming(file):
        table = read_table(file.read_bytes(), reading, NAMINGS, [*findings, *OPACITY_COLUMNS, *further])
        if table.columns.keys().isdisjoint(["label", *findings]):
            wanted = " or ".join(map(repr, ["label", *findings]))
            titles = ", ".join(filter(None, table.header))
            raise TableError(f"no column is called {wanted}. Give --column label=TITLE, with one of {titles}")
    return table


def findings_in(origin: Path, reading: TableOptions = AS_IT_COMES) -> tuple[str, ...]:
    """The manifest's columns that say yes or no, and that are none of its usual ones."""
    if origin.is_dir():
        return ()
    with naming(origin):
        table = read_table(origin.read_bytes(), reading, NAMINGS, OPACITY_COLUMNS)
    names, unread = [], {key(name) for name, title in reading.columns if not title}
    taken = {at: name for name, at in table.columns.items()}
    for at, title in enumerate(table.header):
        if taken.get(at) == "label" and key(title) not in ("label", "class"):  # such as a column called covid
            del taken[at]
        if not title or key(title) in unread or taken.get(at) in (*USUAL, *OPACITY_COLUMNS):
            continue
        meant = [relabelled(cells[at], reading) or cells[at] for cells in table.lines.values()]
        known = [cell for cell in meant if not is_undecided(cell)]
        # A few slips of the hand must not make a finding vanish. They are reported later, as bad rows.
        if known and sum(verdict(cell) is None for cell in known) <= len(known) // 100:
            names.append(printable(taken.get(at) or class_name(title)))
    return tuple(names)


def _read_folders(root: Path, reading: TableOptions, classes: Classes, account: Account) -> tuple[list[Row], list[str]]:
    """CLASS/film or CLASS/PATIENT/film."""
    places = [place for path in films_in(root) if len((place := path.relative_to(root)).parts) > 1]
    labels = classes_of({place.parts[0] for place in places}, "label", classes, reading)
    account.sentences += sentences_on(labels)
    rows, problems = [], []
    for place in places:
        where, (folder, *below) = str(place), place.parts
        if CONTROLS.search(where):
            problems.append(f"{where}: the name holds a control character")
        elif (label := labels[folder]) is None:
            account.leave_out("film", "with no result", where)
        else:
            patient = below[0] if len(below) > 1 else ""
            rows.append(Row(where, root / place, label or class_name(folder), patient, names=Names(where)))
    return rows, problems
