"""Films that are the same exposure, though saved at another size or contrast."""

import logging
from collections.abc import Sequence

from lungate.imaging.fingerprints import matches
from lungate_training.data.films import Film

log = logging.getLogger(__name__)


def near_duplicates(some: Sequence[Film], others: Sequence[Film]) -> list[tuple[Film, Film]]:
    some = [film for film in some if film.fingerprint]
    others = [film for film in others if film.fingerprint]
    pairs = matches([film.fingerprint for film in some], [film.fingerprint for film in others])
    return [(some[ours], others[theirs]) for ours, theirs in pairs]


def training_films(films: Sequence[Film]) -> list[Film]:
    """The training split, less copies of films that are held out."""
    usable = [film for film in films if not film.refusal]
    train = [film for film in usable if film.split == "train"]
    copies = {film.where for film, _ in near_duplicates(train, [film for film in usable if film.split != "train"])}
    if copies:
        log.warning("Left out %d training films that are near-duplicates of held-out ones", len(copies))
    return [film for film in train if film.where not in copies]
