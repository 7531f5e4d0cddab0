"""Finding the table in a file, under any title and among any notes."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

from lungate.tables import columns
from lungate.tables.cells import UNKNOWN
from lungate.tables.dates import Dates
from lungate.tables.options import TableOptions
from lungate.tables.sheets import Lines, Sheet, TableError, sheets_in

Needs = Sequence[Sequence[str]]  # the header must have all the columns of any one of these

_HEADER_WITHIN = 100  # lines
_NO_ROW = re.compile(r"(grand )?totals?:?|```|-{3,}|\(\d+ rows?( affected)?\)", re.IGNORECASE)  # as its first cell


@dataclass(frozen=True)
class Table:
    header: list[str]
    lines: dict[int, list[str]]  # the cells of each, by its number
    columns: dict[str, int]  # where each column that is understood lies, by its name
    options: TableOptions
    sheet: str = ""

    def known(self, line: int) -> dict[str, str]:
        """A line's cells by their columns' names, without those that say nothing."""
        cells = self.lines[line]
        if any(cells[len(self.header) :]):
            raise ValueError("there are more cells than columns: quote any cell that holds the delimiter")
        return {name: cells[at] for name, at in self.columns.items() if cells[at].casefold() not in UNKNOWN}

    def cells(self, name: str) -> list[str]:
        """A whole column, or nothing if the table lacks it."""
        return [cells[self.columns[name]] for cells in self.lines.values()] if name in self.columns else []

    def title(self, name: str) -> str:
        return self.header[self.columns[name]]

    def place(self, title: str) -> int | None:
        """Of any column, by its title or else by its name."""
        keys = [columns.key(own) for own in self.header]
        if columns.key(title) in keys:
            return keys.index(columns.key(title))
        return self.columns.get(columns.column_name(title))

    @cached_property
    def dates(self) -> Dates:
        return Dates(chain(*map(self.cells, ("date", "birth_date", "age"))), self.options.date_format)

    def account(self, used: Collection[str], also: Collection[int] = ()) -> list[str]:
        """Sentences on how the header was understood, by a caller that reads the columns `used` and those at `also`."""
        names = {at: name for name, at in self.columns.items() if name in used}
        read, ignored = [], []
        for at, title in enumerate(self.header):
            if at in names and columns.key(title) != columns.key(names[at]):
                read.append(f"{title} (as {names[at]})")
            elif at in names or at in also:
                read.append(title)
            elif title:
                ignored.append(title)
        sheet = [f"Sheet: {self.sheet}."] if self.sheet else []
        return [*sheet, f"Columns used: {', '.join(read)}.", f"Columns ignored: {', '.join(ignored) or 'none'}."]


@dataclass(frozen=True)
class _Header:
    sheet: str
    titles: list[str]
    found: dict[str, list[int]]
    below: Lines


def read_table(
    content: bytes,
    options: TableOptions,
    needs: Needs,
    further: Collection[str] = (),
    *,
    others: Callable[[list[str]], Collection[str]] = list,
) -> Table:
    """`further` names columns to look for beside the usual ones. Raises `TableError`.

    `others` says which other titles of the header the caller will read. The rest are left blank, to save memory.
    """
    if not content.strip():
        raise TableError("it is empty")
    sheets = sheets_in(content)
    if options.sheet and any(sheet.name for sheet in sheets):
        names = ", ".join(sheet.name for sheet in sheets)
        if not (sheets := [sheet for sheet in sheets if sheet.name.casefold() == options.sheet.casefold()]):
            raise TableError(f"it has no sheet called {options.sheet!r}, only {names}")
    headers = [header for sheet in sheets for header in _best_header(sheet, options, needs, further)]
    if not headers:
        wanted = ", or ".join(" and ".join(map(repr, names)) for names in needs)
        raise TableError(f"no line names the columns {wanted}. Name yours with --column NAME=TITLE")
    if len(headers) > 1 and headers[0].sheet:
        names = ", ".join(header.sheet for header in headers)
        raise TableError(f"several sheets hold such a table ({names}): choose one with --sheet")
    header = max(headers, key=_merit)
    chosen, also = columns.choose(header.titles, header.found), set(map(columns.key, others(header.titles)))
    unread = [
        at for at, title in enumerate(header.titles) if at not in chosen.values() and columns.key(title) not in also
    ]
    lines = {}
    for number, cells in _rows(header.titles, header.below):
        for at in unread:
            cells[at] = ""
        lines[number] = cells
    return Table(header.titles, lines, chosen, options, header.sheet)


def check_columns(options: TableOptions, tables: Sequence[Table], further: Collection[str] = ()) -> None:
    """A --column that does nothing is a slip, which would leave the column unread."""
    names = {*columns.USUAL, *further}
    for name, title in options.columns:
        if columns.key(name) not in map(columns.key, names):
            raise TableError(f"--column takes NAME=TITLE, and {name!r} is none of {', '.join(sorted(names))}")
        if title and not any(columns.key(title) in map(columns.key, table.header) for table in tables):
            titles = ", ".join(own for table in tables for own in table.header if own)
            raise TableError(f"--column names the title {title!r}, which is none of {titles}")


def _best_header(sheet: Sheet, options: TableOptions, needs: Needs, further: Collection[str]) -> list[_Header]:
    """The line that names the most columns, if any has the needed ones."""
    top = list(islice(sheet.lines, _HEADER_WITHIN))
    headers = []
    for at, (_, titles) in enumerate(top):
        found = columns.candidates(titles, options, further)
        if any(found.keys() >= set(names) for names in needs):
            headers.append(_Header(sheet.name, titles, found, chain(top[at + 1 :], sheet.lines)))
    return [max(headers, key=_merit)] if headers else []


def _merit(header: _Header) -> tuple[int, int]:
    return len(header.found), sum(map(bool, header.titles))


def _rows(header: list[str], lines: Lines) -> Iterator[tuple[int, list[str]]]:
    keys = [columns.key(title) for title in header]
    titled = next(at for at, key in enumerate(keys) if key)
    for number, cells in lines:
        cells += [""] * (len(header) - len(cells))
        first = next((cell for cell in cells if cell.casefold() not in UNKNOWN), None)
        # Files that were joined repeat their header.
        repeats_header = columns.key(cells[titled]) == keys[titled] and list(map(columns.key, cells)) == keys
        if first and not _NO_ROW.fullmatch(first) and not repeats_header:
            yield number, cells
