"""Two releases on the same labelled films."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.inference.local import LocalBackend
from lungate.pipeline.screening import Pipeline
from lungate.releases.fusion import logit, sigmoid
from lungate.releases.manifest import Release
from lungate.releases.repository import Repository
from lungate_training.data.films import Film
from lungate_training.evaluation import statistics
from lungate_training.evaluation.measure import default_split, measure
from lungate_training.evaluation.predictions import Predictions
from lungate_training.evaluation.statistics import Bootstrap, Estimate, Statistic

# How much worse a candidate may measure. Some slack, or chance alone would refuse half of all equal ones.
MARGINS = {
    "auc": 0.01,
    "sensitivity": 0.05,
    "balanced_accuracy": 0.02,
    "screened": 0.02,
    "decided": 0.05,
    "calibration": 0.05,
}


@dataclass(frozen=True)
class Difference:
    figure: str
    live: float
    candidate: float
    change: Estimate

    @property
    def worse(self) -> bool:
        return self.change["value"] < -MARGINS[self.figure]


def compare(
    repository: Repository, live: Release, candidate: Release, films: Sequence[Film], split: str | None
) -> list[Difference]:
    if live.target != candidate.target:
        raise LungateError(f"{live.name} screens for {live.target} and {candidate.name} for {candidate.target}")
    split = split or default_split([live, candidate], films)
    backend = LocalBackend()
    sheets = [measure(Pipeline.open(backend, repository, release), films, split)[0] for release in (live, candidate)]
    if sheets[0].positive.all() or not sheets[0].positive.any():
        raise LungateError(f"the films to compare on (split: {split}) need both {live.target} and other labels")
    old, new = map(_figures, sheets)
    estimate, once = (
        Bootstrap([film.group for film in sorted(sheets[0].films, key=lambda film: film.where)]),
        np.ones((1, len(sheets[0].films))),
    )
    found = []
    for name in MARGINS:
        if change := estimate(lambda weights, name=name: new[name](weights) - old[name](weights)):  # type: ignore[misc]
            found.append(Difference(name, float(old[name](once)[0]), float(new[name](once)[0]), change))
    return found


def _figures(sheet: Predictions) -> dict[str, Statistic]:
    """Higher is better in each. Films are put in one order, so that both releases meet the same resamplings."""
    order = np.argsort([film.where for film in sheet.films])
    positive, flagged, screened, probability, doubted = (
        column[order]
        for column in (sheet.positive, sheet.flagged, sheet.screened, sheet.probability, sheet.indeterminate)
    )
    # Each release states its own prevalence, so its probabilities are first moved to that of these films.
    here: Array = sigmoid(logit(probability) + sheet.release.calibration.shift_to(float(positive.mean())))
    error = statistics.calibration_error(here, positive, screened)
    return {
        "auc": statistics.auc(probability, positive, ~positive),
        "sensitivity": statistics.mean(flagged, positive),
        "balanced_accuracy": statistics.balanced_accuracy(positive, flagged),
        "screened": statistics.mean(screened),
        "decided": statistics.mean(~doubted),
        "calibration": lambda weights: 1 - error(weights),
    }
