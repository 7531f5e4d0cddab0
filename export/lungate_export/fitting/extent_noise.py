"""How far the served extent moves between two films of a patient in whom the readers saw no change."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from lungate.pipeline.heads.extent import lung_extents
from lungate.releases.manifest import Release
from lungate.results.extent import OPACITY
from lungate_training.evaluation.cases import Case

_NAME = f"{OPACITY}.extent_noise"
_UNCHANGED = 0.5  # in the readers' total
_COVERED = 0.9  # the share of unchanged pairs that the noise covers
_FEWEST_PAIRS = 30


def extent_noise(release: Release, cases: Sequence[Case], base: Release | None) -> dict[str, float]:
    """The entry for a release's `quality`. With too few scored films, that of `base` holds for the same networks."""
    if not release.gives_extent:
        return {}
    by_patient = defaultdict(list)
    for case in cases:
        if case.film.opacity.total is not None:
            by_patient[case.film.group].append((case.film.opacity.total, sum(lung_extents(release, case.tensors))))
    moves = []
    for films in by_patient.values():
        for (read, served), (read_later, served_later) in combinations(films, 2):
            if abs(read_later - read) <= _UNCHANGED:
                moves.append(abs(served_later - served))
    if len(moves) >= _FEWEST_PAIRS:
        return {_NAME: round(float(np.quantile(moves, _COVERED)), 1)}
    return {_NAME: base.quality[_NAME]} if base and _NAME in base.quality else {}
