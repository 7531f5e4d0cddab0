"""A row's age, from whichever of its columns tell it."""

import re
from collections.abc import Mapping
from datetime import date

from lungate.imaging.ages import ages_by_dates
from lungate.limits import MAX_AGE
from lungate.tables.cells import is_child, years
from lungate.tables.dates import looks_like_a_date
from lungate.tables.table import Table

AGE_COLUMNS = ("age", "age_months", "age_days", "age_group", "birth_date")

_UNITS = {"age": 1, "age_months": 1 / 12, "age_days": 1 / 365.25}


def read_age(table: Table, cells: Mapping[str, str]) -> tuple[float | None, date | None]:
    """The age in years. If the row has only a birth date, that comes second, to be held against the film's date."""
    birth = cells.get("birth_date")
    for name, unit in _UNITS.items():
        if name in cells and looks_like_a_date(cells[name]):
            birth = cells[name]
        elif name in cells:
            try:
                if (age := years(cells[name], unit)) is not None:
                    return age, None
            except ValueError:
                raise ValueError(f"the age is no number of years from 0 to {MAX_AGE}, and no birth date") from None
    if not birth:
        return None, None
    born = date(int(birth), 7, 1) if re.fullmatch(r"(19|20)\d\d", birth) else read_date(table, birth, "birth date")
    if "date" not in cells:
        return None, born
    day = read_date(table, cells["date"])
    if born > day and birth != str(day.year):
        raise ValueError("the birth date is later than the date")
    return age_on(max(day, born), born), None


def age_on(day: date | None, born: date) -> float | None:
    """With no day, only the age of someone who is still a child is known well enough."""
    try:
        ages = ages_by_dates(born.isoformat(), [day.isoformat()] if day else [])
    except ValueError:
        return None
    return ages[0] if ages else None


def says_child(cells: Mapping[str, str]) -> bool:
    return is_child(cells.get("age_group", ""))


def read_date(table: Table, cell: str, name: str = "date") -> date:
    try:
        return table.dates.read(cell)
    except ValueError as error:
        raise ValueError(f"the {name} {error}") from None
