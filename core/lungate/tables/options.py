"""What a user says about a spreadsheet whose meaning is not plain."""

from dataclasses import dataclass
from pathlib import Path

DAYS = 3


@dataclass(frozen=True)
class TableOptions:
    columns: tuple[tuple[str, str], ...] = ()  # a column's name, and its title in the file. With no title, it is unread
    labels: tuple[tuple[str, str], ...] = ()  # a cell, and what it means. With no meaning, it is no result
    roots: tuple[tuple[str, str], ...] = ()  # how paths start in the file, which may be unsaid, and where that is here
    sheet: str | None = None
    date_format: str | None = None
    films: Path | None = None  # where the rows that name a study find its films
    days: int = DAYS  # how far from a study a test of its patient may be


AS_IT_COMES = TableOptions()
