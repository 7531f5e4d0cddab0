"""What a release said of one condition, its target or a finding, with all else that screening found."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from lungate.arrays import Array
from lungate.releases.manifest import Release
from lungate.results.scores import Decision
from lungate_training.data.films import Film
from lungate_training.evaluation.cases import Case, Screening
from lungate_training.evaluation.groups import groups_of
from lungate_training.evaluation.labels import truth
from lungate_training.evaluation.scores import LabelledScores


class Predictions(LabelledScores):
    """Films whose labels do not speak of the condition are out. `by` names further groupings."""

    films: Sequence[Film]

    def __init__(
        self, release: Release, screening: Screening, condition: str, prior_seed: int = 0, by: Sequence[str] = ()
    ) -> None:
        self.release, self.condition = release, condition
        self.calibration = release.calibrations[condition]
        labelled = [film for film in screening.films if truth(film, condition, release.target) is not None]
        self.screening = screening.only(labelled)
        films = self.screening.films
        super().__init__(
            condition,
            self.calibration.threshold,
            films,
            positive=np.array([truth(film, condition, release.target) for film in films], bool),
            screened=np.arange(len(films)) < len(self.screening.cases),
            probability=self.column(self._probability),
            indeterminate=self.column(lambda case: case.scores.decision is Decision.INDETERMINATE) > 0,
            groups=groups_of(films, by),
            prior_seed=prior_seed,
        )

    def column(self, value: Callable[[Case], Any]) -> Array:
        """Zero for the films that were not screened."""
        return np.array([value(case) for case in self.screening.cases] + [0] * len(self.screening.refused), float)

    def where(self, keep: Array) -> Predictions:
        kept = list(compress(self.films, keep))
        return Predictions(self.release, self.screening.only(kept), self.condition, by=list(self.groups))

    def _probability(self, case: Case) -> float:
        if self.condition == self.release.target:
            return case.scores.probabilities[self.condition]
        return case.scores.findings[self.condition].probability


def predictions_of(
    release: Release, screening: Screening, prior_seed: int = 0, by: Sequence[str] = ()
) -> dict[str, Predictions]:
    """For each calibrated condition that some film is labelled for."""
    found = {name: Predictions(release, screening, name, prior_seed, by) for name in release.calibrations}
    return {name: predictions for name, predictions in found.items() if predictions.films}
