"""Labels that are unlikely to be meant as classes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher

from lungate_training.data.films import Film

_NO_DIAGNOSIS = re.compile(
    r"(.*_)?(pending|await(ing|ed)|tb[cd]|to_?do|exclude[d]?|ignore|skip|invalid|missing|inconclusive|equivocal"
    r"|indeterminate|un(known|label+ed|read|reported|clear|certain|sure|determined)"
    r"|not_(done|tested|known|available)|no_result)(_.*)?"
    r"|train|training|val|valid|validation|test"  # the folders of a data set that is already split
)
_FEW_PATIENTS = 5


def stray_labels(films: Sequence[Film]) -> list[str]:
    """A sentence on each label that holds a place, is misspelt, or is far too rare to learn."""
    patients, first = defaultdict(set), dict[str, str]()
    for film in films:
        patients[film.label].add(film.group)
        first.setdefault(film.label, film.where)
    ranked = sorted(patients, key=lambda label: -len(patients[label]))
    problems = []
    for rank, label in enumerate(ranked):
        count = len(patients[label])
        if _NO_DIAGNOSIS.fullmatch(label):
            why = "is no diagnosis"
        elif meant := [commoner for commoner in ranked[:rank] if _misspells(label, commoner)]:
            why = f"looks like a misspelling of {meant[0]!r}"
        elif count < _FEW_PATIENTS and count < len(patients[ranked[0]]) / 10:
            why = f"has too few training patients to learn from ({count})"
        else:
            continue
        problems.append(f"{label!r} (first on {first[label]}) {why}")
    return problems


def _misspells(label: str, other: str) -> bool:
    if label == f"a{other}" or other == f"a{label}":  # typical and atypical
        return False
    if _qualifiers(label) != _qualifiers(other) or abs(len(label) - len(other)) > 1:
        return False
    return SequenceMatcher(None, label, other).ratio() >= 0.8


def _qualifiers(label: str) -> list[str]:
    """Numbers and short words, which set classes apart on purpose, as in grade_2 or influenza_b."""
    return [word for word in re.findall(r"\d+|[^\W\d_]+", label) if word.isdigit() or len(word) <= 3]
