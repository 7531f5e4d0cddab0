"""CSV files as people and spreadsheets save them: with any delimiter, a title, empty rows and reformatted numbers."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

UNKNOWN = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"})  # a cell, in lower case

_TRUTH = {"1": True, "yes": True, "true": True, "0": False, "no": False, "false": False}


class TableError(ValueError):
    """The file is no table. The message says why, and does not name the file."""


@dataclass(frozen=True)
class Table:
    header: list[str]
    lines: dict[int, list[str]]  # the cells of each, by its number


def read_table(file: Path, column: Callable[[str], str], is_header: Callable[[list[str]], bool]) -> Table | None:
    """`column` gives the name that a title stands for, and `is_header` judges those names. None if no line passes."""
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
        if not (found := _find_header(lines, column, is_header)):
            return None
        start, delimiter = found
        reader = csv.reader(io.StringIO("\n".join(lines[start:])), delimiter=delimiter, skipinitialspace=True)
        table = Table([cell.strip() for cell in next(reader)], {})
        width, columns = len(table.header), list(map(column, table.header))
        named = next(at for at, name in enumerate(columns) if name)
        for cells in reader:
            cells = [cell.strip() for cell in cells] + [""] * (width - len(cells))
            # Files that were joined repeat their header.
            repeats_header = column(cells[named]) == columns[named] and list(map(column, cells)) == columns
            if any(cells) and not repeats_header:
                table.lines[start + reader.line_num] = cells
    except UnicodeDecodeError as error:
        raise TableError("it is not UTF-8 text: save it as 'CSV UTF-8'") from error
    except csv.Error as error:
        raise TableError(f"it is no CSV file: {error}") from error
    return table


def word(text: str) -> str:
    """A title or a label, without the case and the spacing that people differ in."""
    return re.sub(r"[\s_-]+", "_", normalize("NFKC", text).strip().rstrip(".").casefold())


def truth(cell: str) -> bool | None:
    return _TRUTH.get(re.sub(r"[.,]0+$", "", cell.casefold()))  # beside blanks, pandas writes 1 as 1.0


def plain_id(text: str) -> str:
    """A numeric id without a spreadsheet's formatting."""
    number = re.fullmatch(r"(\d+|\d{1,3}(?:[,.\s]\d{3})+?)(?:[.,]00?)?", text)
    return re.sub(r"\D", "", number[1]) if number else text


def is_rounded_id(text: str) -> bool:
    """Whether a spreadsheet has turned a long numeric id into something like 1.23457E+12."""
    return re.fullmatch(r"\d[.,]\d+E\+\d+", text, re.IGNORECASE) is not None


def _find_header(
    lines: Sequence[str], column: Callable[[str], str], is_header: Callable[[list[str]], bool]
) -> tuple[int, str] | None:
    """The first line that names the required columns, and the delimiter that separates them there."""
    for at, line in enumerate(lines):
        for delimiter in ",;\t|":
            names = [column(cell) for cell in next(csv.reader([line], delimiter=delimiter), [])]
            if len(names) > 1 and is_header(names):
                return at, delimiter
    return None
