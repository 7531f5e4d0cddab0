"""Two releases on the same labelled films."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lungate.errors import LungateError
from lungate.inference.local import LocalBackend
from lungate.pipeline.screening import Pipeline
from lungate.releases.manifest import Release
from lungate.releases.repository import Repository
from lungate_training.data.films import Film
from lungate_training.evaluation.bootstrap import Draws, Estimate, estimate
from lungate_training.evaluation.cases import screen_films
from lungate_training.evaluation.predictions import Predictions, predictions_of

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
    condition: str
    figure: str
    live: float
    candidate: float
    change: Estimate

    @property
    def worse(self) -> bool:
        return self.change["value"] < -MARGINS[self.figure]


def compare(repository: Repository, live: Release, candidate: Release, films: Sequence[Film]) -> list[Difference]:
    """For each condition that both decide on, and that the films have both positives and negatives of."""
    shared = [name for name in live.calibrations if name in candidate.calibrations]
    if not shared:
        raise LungateError(f"{live.name} and {candidate.name} screen for different things, so they cannot be compared")
    backend, sides = LocalBackend(), []
    for prior_seed, release in enumerate((live, candidate)):  # two seeds, or 3 of 3 on both sides would be a sure tie
        screening = screen_films(films, Pipeline.open(backend, repository, release))
        sides.append(predictions_of(release, screening, prior_seed))
    before, after = sides
    found = []
    for condition in shared:
        if condition not in before or len(set(before[condition].positive)) < 2:
            continue
        old, new = _figures(before[condition]), _figures(after[condition])
        for figure in MARGINS:
            if change := estimate(new[figure] - old[figure]):
                found.append(Difference(condition, figure, float(old[figure][0]), float(new[figure][0]), change))
    if not found:
        raise LungateError(f"the films to compare on need both positives and negatives of {' or '.join(shared)}")
    return found


def _figures(predictions: Predictions) -> dict[str, Draws]:
    """Higher is better in each."""
    bootstrap, positive, screened = predictions.bootstrap, predictions.positive, predictions.screened
    found = predictions.detection()
    # Each release states its own prevalence, so its probabilities are first moved to that of these films.
    here = predictions.calibration.move(predictions.probability, float(positive.mean()))
    return found | {
        "screened": bootstrap.share(screened, np.ones_like(screened)),
        "decided": 1 - found["indeterminate"],
        "calibration": 1 - bootstrap.calibration_error(here, positive, screened),
    }
