"""Telling the user how their data was understood."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lungate.plurals import counted
from lungate_training.data.row import Row

log = logging.getLogger(__name__)
_NAMED = 5  # rows for each reason
_CLASSES = 20  # that are listed


@dataclass
class Account:
    """Each step of reading adds to it."""

    sentences: list[str] = field(default_factory=list)
    left_out: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def leave_out(self, noun: str, reason: str, where: str) -> None:
        """`reason` is worded to follow "3 rows" as well as "1 row". `where` may be empty."""
        self.left_out[noun, reason].append(where)

    def left_out_sentences(self, *, with_places: bool = True) -> list[str]:
        """A place in a class folder may name a patient."""
        sentences = []
        for (noun, reason), places in self.left_out.items():
            more = f" and {len(places) - _NAMED:,} more" if len(places) > _NAMED else ""
            named = f" ({', '.join(places[:_NAMED])}{more})" if with_places and places[0] else ""
            sentences.append(f"Left out {counted(len(places), noun)} {reason}{named}.")
        return sentences

    def tell(self, origin: Path, films: Sequence[Row]) -> None:
        self.sentences += _census(films)
        log.info("\n  ".join([f"Read {origin}.", *self.sentences, *self.left_out_sentences()]))


def _census(films: Sequence[Row]) -> list[str]:
    patients = len({film.patient for film in films if film.patient})
    nameless = sum(not film.patient for film in films)
    children, ageless = sum(film.child for film in films), sum(film.age is None and not film.child for film in films)
    sentences = [
        f"Films: {len(films):,}, of {counted(patients, 'named patient')}. With no patient: {nameless:,}. "
        f"Of children: {children:,}. With no age, and so counted as adults: {ageless:,}."
    ]
    if classes := Counter(film.label for film in films if film.label):
        counts = [f"{label} {count:,}" for label, count in sorted(classes.most_common(_CLASSES))]
        sentences.append(f"Films by class: {', '.join(counts)}{', and more' if len(classes) > _CLASSES else ''}.")
    findings = Counter(pair for film in films for pair in film.findings.items())
    for name in sorted({name for name, _ in findings}):
        sentences.append(f"Films with {name}: {findings[name, True]:,}. Without: {findings[name, False]:,}.")
    return sentences
