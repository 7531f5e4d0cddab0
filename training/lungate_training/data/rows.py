"""A manifest or a tree of class folders, as rows with their films' files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lungate.errors import LungateError
from lungate.imaging.sources import films_in
from lungate.tables.columns import USUAL, key
from lungate.tables.labels import class_name, is_undecided, relabelled, verdict
from lungate.tables.options import AS_IT_COMES, TableOptions
from lungate.tables.problems import DataError, naming
from lungate.tables.sheets import TableError
from lungate.tables.table import Table, check_columns, read_table
from lungate.terminal import printable
from lungate_training.data.account import Account
from lungate_training.data.archive import films_by_headers, films_in_table, open_film_table
from lungate_training.data.classes import NO_CLASSES, Classes, classes_of, sentences_on
from lungate_training.data.joining import join
from lungate_training.data.locating import Locator
from lungate_training.data.opacity import OPACITY_COLUMNS
from lungate_training.data.parsing import CONTROLS, NAMINGS, Parser, joins_by_date
from lungate_training.data.row import GROUPINGS, PERIODS, SCANNER, Names, Row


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
        check_groupings(by, [], others=[SCANNER])
        return _read_folders(origin, reading, classes, account)
    table = open_labelled(origin, reading, findings)
    film_table = open_film_table(reading.films, reading, by) if reading.films else None
    tables = [table, film_table] if film_table else [table]
    with naming(origin):
        check_columns(reading, tables, [*findings, *OPACITY_COLUMNS, *by])
        if "path" not in table.columns and not reading.films:
            raise TableError(
                "its rows name studies or patients, and no files. Say where the films are with --films, "
                "or name the column of files with --column path=TITLE"
            )
    check_groupings(by, tables, others=[SCANNER])
    needs_date = joins_by_date(table)
    parser, problems = Parser(table, origin.parent, classes, findings, by, needs_date=needs_date), list[str]()
    rows = parser.rows(account, problems)
    account.sentences += parser.sentences()
    found = _by_path(parser, {line: row for line, row in rows.items() if row.names.file}, problems)
    pathless = [row for row in rows.values() if not row.names.file]
    if not reading.films:
        problems += [f"{row.where}: the path is missing" for row in pathless]
    elif pathless and not problems:
        if film_table:
            films = films_in_table(reading.films, film_table, by, needs_date=needs_date)
        else:
            films = films_by_headers(reading.films)
        found += _located(reading.films, [row for _, row in join(origin, pathless, films, reading.days, account)])
    return _each_once(found, problems), problems


def check_groupings(by: Sequence[str], tables: Sequence[Table], others: Sequence[str] = ()) -> None:
    """`others` are further names that need no column."""
    given = (*GROUPINGS, *PERIODS, *others)
    for name in by:
        if name not in given and all(table.place(name) is None for table in tables):
            titles = [title for table in tables for title in table.header if title]
            raise LungateError(f"--by names {name!r}, which is none of {', '.join(dict.fromkeys([*given, *titles]))}")


def _by_path(parser: Parser, rows: dict[int, Row], problems: list[str]) -> list[Row]:
    locator, found = Locator(), []
    for line, row in rows.items():
        cells = parser.table.known(line)
        mask = Path(parser.paths.read(cells["mask"])) if "mask" in cells else None
        if not (located := locator.locate(row, parser.paths.read(cells["path"]))):
            problems.append(f"{row.where}: {parser.no_file('path', cells['path'])}")
        elif mask and not mask.is_file():
            problems.append(f"{row.where}: {parser.no_file('mask', cells['mask'])}")
        else:
            found.append(replace(located, mask=mask))
    return found


def _located(origin: Path, rows: Sequence[Row]) -> list[Row]:
    """`origin` listed these rows' films."""
    locator = Locator()
    found = [locator.locate(row, row.names.file) for row in rows]
    advice = "if the films have moved, give --root OLD=NEW"
    lost = [row for row, located in zip(rows, found, strict=True) if not located]
    if lost:
        raise DataError(origin, [f"{row.names.file}: no file is there ({advice})" for row in lost])
    return [row for row in found if row]


def _each_once(rows: Sequence[Row], problems: list[str]) -> list[Row]:
    first: dict[Path, Row] = {}
    for row in rows:
        if (other := first.setdefault(row.path.resolve(), row)) is not row:
            problems.append(f"{row.where}: this file is already on {other.where}")
    return list(first.values())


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
