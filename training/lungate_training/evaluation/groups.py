"""The group that each film falls in, for each way of grouping films."""

from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.tables import cells
from lungate_training.data.row import GROUPINGS, PERIODS, Row

UNKNOWN = "unknown"
_MOST_GROUPS = 100


def groups_of(films: Sequence[Row], by: Sequence[str] = ()) -> dict[str, Array]:
    """The usual groupings, and then those that --by names."""
    usual = {
        "source": [film.source for film in films],
        "view": [film.view for film in films],
        "sex": [film.sex for film in films],
        "age_group": [age_group(film) for film in films],
    }
    further = {name: _further(films, name) for name in by if name not in GROUPINGS}
    return {name: np.array([each or UNKNOWN for each in column], str) for name, column in (usual | further).items()}


def age_group(film: Row) -> str:
    if film.child:
        return "child"
    if film.age is None:
        return "adult or unknown"
    if film.age < 40:
        return "18 to 39"
    return "40 to 64" if film.age < 65 else "65 and over"


def _further(films: Sequence[Row], name: str) -> list[str]:
    """`ICU` and `icu` are one group, under the commoner spelling."""
    column = [_cell(film, name) for film in films]
    spellings: dict[str, str] = {}
    for cell, _ in Counter(column).most_common():
        tidied = normalize("NFKC", cell).rstrip(".")
        spellings.setdefault(cells.word(cell), "" if cell.casefold() in cells.UNKNOWN else tidied)
    if len(spellings) > _MOST_GROUPS:
        raise LungateError(
            f"--by {name} makes {len(spellings):,} groups. Choose a column with at most {_MOST_GROUPS} values"
        )
    return [spellings[cells.word(cell)] for cell in column]


def _cell(film: Row, name: str) -> str:
    if name in film.columns or name not in PERIODS or film.date is None:
        return film.columns.get(name, "")
    year, month = film.date.year, film.date.month
    return {"month": f"{year}-{month:02}", "quarter": f"{year} Q{(month + 2) // 3}", "year": str(year)}[name]
