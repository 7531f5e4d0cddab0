"""A screening as columns, with a row for every film. Films that got no score stay in."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from lungate.arrays import Array
from lungate.releases.manifest import Release
from lungate.results.scores import Decision
from lungate_training.data.films import Film
from lungate_training.evaluation import statistics
from lungate_training.evaluation.cases import Case, Screening
from lungate_training.evaluation.statistics import Bootstrap, Estimate


def age_group(film: Film) -> str:
    if film.child or film.age is None:
        return "child" if film.child else "adult or unknown"
    return "18 to 39" if film.age < 40 else "40 to 64" if film.age < 65 else "65 and over"


class Predictions:
    def __init__(self, release: Release, screening: Screening) -> None:
        self.release, self.screening, self.films = release, screening, screening.films
        self.screened = np.arange(len(self.films)) < len(screening.cases)
        self.label, self.source, self.view, self.sex = (
            np.array([getattr(film, name) or "unknown" for film in self.films], str)
            for name in ("label", "source", "view", "sex")
        )
        self.age_group = np.array([age_group(film) for film in self.films], str)
        self.positive = self.label == release.target
        self.probability = self.column(lambda case: case.scores.probability)
        self.flagged = self.screened & (self.probability >= release.calibration.threshold)
        self.indeterminate = self.column(lambda case: case.scores.decision is Decision.INDETERMINATE) > 0

    @cached_property
    def estimate(self) -> Bootstrap:
        return Bootstrap([film.group for film in self.films])

    def column(self, value: Callable[[Case], Any]) -> Array:
        """Zero for the films that were not screened."""
        return np.array([value(case) for case in self.screening.cases] + [0] * len(self.screening.refused), float)

    def where(self, keep: Array) -> "Predictions":
        return Predictions(
            self.release, self.screening.only([film for film, kept in zip(self.films, keep, strict=True) if kept])
        )

    def auc(self, scores: Array, positive: Array, negative: Array, strata: Array | None = None) -> Estimate | None:
        return self.estimate(statistics.auc(scores, positive & self.screened, negative & self.screened, strata))

    def share(self, values: Array, among: Array | None = None) -> Estimate | None:
        return self.estimate(statistics.mean(values, among))
