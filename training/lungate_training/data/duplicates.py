"""Films that are the same exposure, though saved at another size or contrast."""

from collections.abc import Callable, Sequence

from lungate.imaging.fingerprints import matches
from lungate_training.data.films import Film

FindCopies = Callable[[Sequence[Film], Sequence[Film]], list[tuple[Film, Film]]]


def near_duplicates(some: Sequence[Film], others: Sequence[Film]) -> list[tuple[Film, Film]]:
    some = [film for film in some if film.fingerprint]
    others = [film for film in others if film.fingerprint]
    pairs = matches([film.fingerprint for film in some], [film.fingerprint for film in others])
    return [(some[ours], others[theirs]) for ours, theirs in pairs]
