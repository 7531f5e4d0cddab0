"""How well a release scores the extent of opacity, and whether its map points to the right place."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from lungate.arrays import Array
from lungate.results.extent import FULL_LUNG, OPACITY
from lungate_training.evaluation.bootstrap import Bootstrap, estimate
from lungate_training.evaluation.cases import Screening

_CLEAR_CHANGE = 2  # of the total extent; readers themselves often differ by 1
_PLAIN_DISEASE = 2


def opacity_figures(screening: Screening) -> dict[str, Any]:
    """By source, since each has its own readers."""
    found: dict[str, Any] = {"extent": {}, "map": {}, "against_normal": {}}
    for source in sorted({film.source for film in screening.films}):
        own = [film for film in screening.films if film.source == source]
        if scored := [film for film in own if film.opacity.total is not None]:
            found["extent"][source] = _extent_figures(screening.only(scored))
        if boxed := [film for film in own if film.opacity.boxes]:
            found["map"][source] = _map_figures(screening.only(boxed))
        if any(film.findings.get(OPACITY) for film in own) and any(film.label == "normal" for film in own):
            found["against_normal"][source] = _against_normal(screening.only(own))
    return found


def _against_normal(screening: Screening) -> dict[str, Any]:
    """Without the films that are abnormal in another way, which are the hard ones."""
    films = [case.film for case in screening.cases]
    probability = np.array([case.scores.findings[OPACITY].probability for case in screening.cases])
    opaque = np.array([film.findings.get(OPACITY) is True for film in films])
    normal = np.array([film.label == "normal" for film in films]) & ~opaque
    return {"auc": estimate(Bootstrap([film.group for film in films]).auc(probability, opaque, normal))}


def _extent_figures(screening: Screening) -> dict[str, Any]:
    """The served total against the readers'. A film that was not screened has none, and is only counted."""
    counts = {"films": len(screening.films), "not_screened": len(screening.refused)}
    if not screening.cases:
        return counts
    patients = [case.film.group for case in screening.cases]
    truth = np.array([case.film.opacity.total for case in screening.cases], float)
    served = np.array([case.scores.extent.total for case in screening.cases if case.scores.extent])
    bootstrap, most = Bootstrap(patients), 2 * FULL_LUNG
    figures = {
        "correlation": bootstrap.correlation(served, truth),
        "mean_error": most * bootstrap.mean(np.abs(served - truth) / most, np.ones(len(truth), bool)),
        f"flagged_at_extent_{_PLAIN_DISEASE}_or_more": bootstrap.share(served > 0, truth >= _PLAIN_DISEASE),
        "flagged_at_extent_0": bootstrap.share(served > 0, truth == 0),
    }
    return counts | {name: estimate(draws) for name, draws in figures.items()} | _changes(patients, truth, served)


def _changes(patients: Sequence[str], truth: Array, served: Array) -> dict[str, Any]:
    """Every pair of one patient's films that the readers set clearly apart. Seeing no change counts as wrong."""
    films_of = defaultdict(list)
    for index, patient in enumerate(patients):
        films_of[patient].append(index)
    owners, right = [], []
    for patient, films in films_of.items():
        for first, second in combinations(films, 2):
            change = round(truth[second] - truth[first], 6)
            if abs(change) >= _CLEAR_CHANGE:
                owners.append(patient)
                right.append(change * (served[second] - served[first]) > 0)
    share = estimate(Bootstrap(owners).share(np.array(right), np.ones(len(right), bool))) if owners else None
    return {"changes": len(owners), "direction_of_change": share}


def _map_figures(screening: Screening) -> dict[str, Any]:
    """A film that was not screened has no peak, and counts as a miss."""
    films = screening.films
    hits = np.array([case.peak_in_box for case in screening.cases] + [False] * len(screening.refused), bool)
    share = Bootstrap([film.group for film in films]).share(hits, np.ones(len(films), bool))
    return {"films": len(films), "not_screened": len(screening.refused), "peak_in_a_box": estimate(share)}
