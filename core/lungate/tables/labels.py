"""Labels, and the words in which laboratories and readers say yes or no."""

import re

from lungate.tables.cells import UNKNOWN, number, word
from lungate.tables.options import TableOptions

POSITIVE, NEGATIVE = "positive", "negative"
# A model that knows only its target and `negative` can be measured on films that say which kind of negative they are.
USUAL_CLASSES = frozenset({"normal", "pneumonia", "other"})

_COVID = r"(?:covid(?:_?19)?|sars_?cov_?2)"
_VERDICTS = dict.fromkeys(("positive", "pos", "+ve", "detected", "present", "yes", "y", "true"), True)
_VERDICTS |= dict.fromkeys(("negative", "neg", "_ve", "not_detected", "undetected", "none_detected"), False)
_VERDICTS |= dict.fromkeys(("absent", "no", "n", "false"), False)
_UNDECIDED = re.compile(
    r"(pcr_|result_)?(pending|awaited|inconclusive|indeterminate|equivocal|invalid|void|cancell?ed)"
    r"|not_(done|tested|available|performed)|no_result"
)


def class_name(text: str) -> str:
    """A label as Lungate spells it."""
    return "covid" if re.fullmatch(_COVID, word(text)) else word(text)


def verdict(cell: str) -> bool | None:
    """None if the cell says neither yes nor no."""
    if (value := number(cell)) is not None:  # beside blanks, pandas writes 1 as 1.0
        return {1.0: True, 0.0: False}.get(value)
    return _VERDICTS.get(word(cell))


def is_undecided(cell: str) -> bool:
    return cell.casefold() in UNKNOWN or _UNDECIDED.fullmatch(word(cell)) is not None


def spelt_out(cell: str) -> str:
    """`positive` or `negative` for any word that says so, `covid` for the likes of `SARS-CoV-2 detected`."""
    name = class_name(cell)
    if about_covid := re.fullmatch(rf"{_COVID}_(?:(?:rna|pcr)_)?(.+)", name):
        if (positive := _VERDICTS.get(about_covid[1])) is not None:
            return "covid" if positive else NEGATIVE
    elif (positive := verdict(cell)) is not None:
        return POSITIVE if positive else NEGATIVE
    return name


def relabelled(cell: str, options: TableOptions) -> str | None:
    """What --label makes of a cell, or None if it does not speak of it. `positive=tb` covers `Detected` too."""
    meanings = {word(written): meaning for written, meaning in options.labels}
    return meanings.get(word(cell), meanings.get(spelt_out(cell)))


def shows(cell: str, options: TableOptions, condition: str) -> bool | None:
    """Whether a cell in a condition's own column says yes or no. None if it has no result."""
    meaning = {word(written): meaning for written, meaning in options.labels}.get(word(cell), cell)
    if is_undecided(meaning):
        return None
    if spelt_out(meaning) in (POSITIVE, NEGATIVE, condition):
        return spelt_out(meaning) != NEGATIVE
    raise ValueError(
        "must be 1 or 0, yes or no, positive or negative, detected or not detected, or blank. "
        "For another word, give --label WORD=positive or --label WORD=negative"
    )
