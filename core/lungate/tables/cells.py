"""What single cells mean. A bad one raises `ValueError`."""

import re
from functools import lru_cache
from unicodedata import normalize

from lungate.imaging.ages import parse_age
from lungate.limits import MAX_AGE

UNKNOWN = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"})  # a cell, in lower case

_remembered = lru_cache(4096)  # a column has few values, and many rows
_SEXES = dict.fromkeys(("m", "male", "man"), "M") | dict.fromkeys(("f", "female", "woman", "w"), "F")
_VIEWS = {
    "AP": re.compile(r"\bA[./ -]?P\b|\bANTERO?(IOR)?[ -]?POSTERIOR"),
    "PA": re.compile(r"\bP[./ -]?A\b|\bPOSTERO?(IOR)?[ -]?ANTERIOR"),
}
_CHILD = re.compile(r"child(ren)?|pa?ediatrics?|pa?eds?|infant|neonate|newborn|adolescent|minor|(under_|<_?)18|0_17")


@_remembered
def word(text: str) -> str:
    """A label, without the case and the spacing that people differ in."""
    return re.sub(r"[\s_\u2010-\u2015-]+", "_", normalize("NFKC", text).strip().rstrip(".").casefold())


def number(cell: str) -> float | None:
    """With a decimal point or a decimal comma. None if the cell is anything else."""
    text = normalize("NFKC", cell).replace("\u2212", "-").replace(",", ".")
    return float(text) if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)(E[+-]?\d{1,3})?", text, re.IGNORECASE) else None


def plain_id(text: str) -> str:
    """A numeric id without a spreadsheet's formatting."""
    text = normalize("NFKC", text)
    if kept_as_text := re.fullmatch(r"""="(.*)"|'(\d+)""", text):  # two ways to keep Excel off leading zeros
        return kept_as_text[1] or kept_as_text[2] or ""
    digits = re.fullmatch(r"(\d+|\d{1,3}(?:[,.\s]\d{3})+?)(?:[.,]00?)?", text)
    return re.sub(r"\D", "", digits[1]) if digits else text


def is_rounded_id(text: str) -> bool:
    """Whether a spreadsheet has turned a long numeric id into something like 1.23457E+12."""
    return re.fullmatch(r"\d([.,]\d+)?E\+\d+", text, re.IGNORECASE) is not None


@_remembered
def years(cell: str, unit: float = 1) -> float | None:
    """An age, or None if it is withheld. `unit` is what a bare number counts, in years."""
    if re.fullmatch(r"(< ?1|0+) ?(y|yrs?|years?)?", cell, re.IGNORECASE):  # in DICOM, but not here, 0 means withheld
        return 0
    bare = number(cell)
    age = (
        parse_age(re.sub(r"(?i)^(over|above) | (or|and) (older|over|above)$", "", cell))
        if bare is None
        else bare * unit
    )
    if age is not None and not 0 <= age <= MAX_AGE:
        raise ValueError("not an age")
    return age


def is_child(age_group: str) -> bool:
    return _CHILD.fullmatch(word(age_group)) is not None


def sex(cell: str) -> str:
    return _SEXES.get(word(cell), "")


@_remembered
def view(cell: str) -> str:
    """`AP Portable` is AP. A view that is neither AP nor PA keeps its own name."""
    text = word(cell).replace("_", " ").upper()
    named = [name for name, spelling in _VIEWS.items() if spelling.search(text)]
    return named[0] if len(named) == 1 else text
