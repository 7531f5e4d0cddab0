"""Telling the user what is wrong with a file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lungate.errors import LungateError
from lungate.plurals import counted
from lungate.tables.sheets import TableError
from lungate.terminal import printable

_ALIKE = 20  # problems of one kind that are shown


class DataError(LungateError):
    """Every bad row of a data set, at once. A mistake that fills a column is cut short, so that it hides no other."""

    def __init__(self, origin: Path | str, problems: Sequence[str]) -> None:
        kinds, shown = Counter[str](), []
        for problem in problems:
            kinds[kind := " ".join(problem.partition(": ")[2].split()[:2])] += 1
            if kinds[kind] <= _ALIKE:
                shown.append(printable(problem))
        if rest := len(problems) - len(shown):
            shown.append(f"and {rest} more like these")
        super().__init__("\n  ".join([f"{origin} has {counted(len(problems), 'problem')}:", *shown]))


@contextmanager
def naming(origin: Path | str) -> Iterator[None]:
    """Turns a `TableError` into an error that names the file."""
    try:
        yield
    except TableError as error:
        raise DataError(origin, [str(error)]) from error
