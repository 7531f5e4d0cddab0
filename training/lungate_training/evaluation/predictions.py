"""What a release said of one condition, its target or a finding, as columns with a row for each film."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from lungate.arrays import Array
from lungate.releases.manifest import Release
from lungate.results.scores import Decision
from lungate_training.data.films import Film
from lungate_training.evaluation.bootstrap import Bootstrap, Draws, Estimate, estimate
from lungate_training.evaluation.cases import Case, Screening
from lungate_training.evaluation.labels import truth


def age_group(film: Film) -> str:
    if film.child:
        return "child"
    if film.age is None:
        return "adult or unknown"
    if film.age < 40:
        return "18 to 39"
    return "40 to 64" if film.age < 65 else "65 and over"


class Predictions:
    """Films that got no score stay in, as not flagged. Films whose labels do not speak of the condition are out."""

    def __init__(self, release: Release, screening: Screening, condition: str, prior_seed: int = 0) -> None:
        self.release, self.condition, self._prior_seed = release, condition, prior_seed
        self.calibration = release.calibrations[condition]
        labelled = [film for film in screening.films if truth(film, condition, release.target) is not None]
        self.screening = screening.only(labelled)
        self.films = self.screening.films

        self.positive = np.array([truth(film, condition, release.target) for film in self.films], bool)
        self.label = self._text(lambda film: film.label)
        self.source = self._text(lambda film: film.source)
        self.view = self._text(lambda film: film.view)
        self.sex = self._text(lambda film: film.sex)
        self.age_group = self._text(age_group)

        self.screened = np.arange(len(self.films)) < len(self.screening.cases)
        self.probability = self.column(self._probability)
        self.flagged = self.screened & (self.probability >= self.calibration.threshold)
        self.indeterminate = self.column(lambda case: case.scores.decision is Decision.INDETERMINATE) > 0

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap([film.group for film in self.films], self._prior_seed)

    def column(self, value: Callable[[Case], Any]) -> Array:
        """Zero for the films that were not screened."""
        return np.array([value(case) for case in self.screening.cases] + [0] * len(self.screening.refused), float)

    def where(self, keep: Array) -> "Predictions":
        kept = [self.films[index] for index in np.flatnonzero(keep)]
        return Predictions(self.release, self.screening.only(kept), self.condition)

    def detection(self) -> dict[str, Draws]:
        """The condition against the rest. Every command that gives one of these figures takes it from here."""
        bootstrap, positive, screened = self.bootstrap, self.positive, self.screened
        sensitivity, specificity = bootstrap.share(self.flagged, positive), bootstrap.share(~self.flagged, ~positive)
        sides = positive & screened, ~positive & screened  # a film with no score has no place in a ranking
        return {
            "auc": bootstrap.auc(self.probability, *sides),
            "average_precision": bootstrap.average_precision(self.probability, *sides),
            "sensitivity": sensitivity,
            "specificity": specificity,
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "youden": sensitivity + specificity - 1,
            "calibration_error": bootstrap.calibration_error(self.probability, positive, screened),
            "indeterminate": bootstrap.share(self.indeterminate, screened),
        }

    def auc(self, scores: Array, positive: Array, negative: Array, strata: Array | None = None) -> Estimate | None:
        return estimate(self.bootstrap.auc(scores, positive & self.screened, negative & self.screened, strata))

    def share(self, chosen: Array, among: Array) -> Estimate | None:
        return estimate(self.bootstrap.share(chosen, among))

    def _text(self, value: Callable[[Film], str]) -> Array:
        return np.array([value(film) or "unknown" for film in self.films], str)

    def _probability(self, case: Case) -> float:
        if self.condition == self.release.target:
            return case.scores.probabilities[self.condition]
        return case.scores.findings[self.condition].probability


def predictions_of(release: Release, screening: Screening, prior_seed: int = 0) -> dict[str, Predictions]:
    """For each calibrated condition that some film is labelled for."""
    found = {name: Predictions(release, screening, name, prior_seed) for name in release.calibrations}
    return {name: predictions for name, predictions in found.items() if predictions.films}
