"""From the cells of a column of labels to classes."""

from collections.abc import Collection
from typing import NamedTuple

from lungate.tables.cells import UNKNOWN, number, word
from lungate.tables.columns import is_about_covid, key
from lungate.tables.labels import NEGATIVE, POSITIVE, class_name, is_undecided, relabelled, spelt_out, verdict
from lungate.tables.options import TableOptions


class Classes(NamedTuple):
    """What the model at hand knows. One that is yet to be trained may know nothing."""

    names: tuple[str, ...] = ()
    target: str | None = None  # what `positive` means


NO_CLASSES = Classes()


def classes_of(cells: Collection[str], title: str, known: Classes, options: TableOptions) -> dict[str, str | None]:
    """The class of each cell. It is None for a result that is not in, and empty for a label that is missing."""
    positive = known.target or POSITIVE
    if is_about_covid(title) and ("cov" in key(title) or not known.target):  # other diseases have a PCR too
        positive = "covid"
    chosen = {cell: relabelled(cell, options) for cell in cells}
    own = [cell for cell in cells if chosen[cell] is None]
    are_numbered = any(number(cell) is not None and verdict(cell) is None for cell in own)  # as 0, 1 and 2 are
    are_results = not are_numbered and any(spelt_out(meaning or cell) == POSITIVE for cell, meaning in chosen.items())
    are_results |= any(verdict(cell) for cell in cells if chosen[cell])

    def class_of(cell: str) -> str | None:
        if word(cell) in known.names:
            return word(cell)
        if is_undecided(cell) and are_results:
            return None
        if cell.casefold() in UNKNOWN:
            return ""
        if is_undecided(cell) and known.target:
            return None
        if number(cell) is not None and are_numbered:
            return class_name(cell)
        return positive if spelt_out(cell) == POSITIVE else spelt_out(cell)

    def meant(label: str) -> str | None:
        if not label:
            return None
        return positive if word(label) == POSITIVE else class_name(label)

    return {cell: class_of(cell) if meaning is None else meant(meaning) for cell, meaning in chosen.items()}


def sentences_on(classes: dict[str, str | None]) -> list[str]:
    """On each cell that was not taken at its word."""
    changed = sorted(f"{cell!r} as {label}" for cell, label in classes.items() if label and label != class_name(cell))
    sentences = [f"Labels: {', '.join(changed)}."] if changed else []
    if {POSITIVE, NEGATIVE} <= set(classes.values()):
        sentences.append("The class 'positive' names no disease. To name one, give --label positive=covid.")
    return sentences
