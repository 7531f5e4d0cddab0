"""Scores for one condition beside what was true, as columns with a row for each film. They need no model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from lungate.arrays import Array
from lungate_training.data.row import Row
from lungate_training.evaluation.bootstrap import Bootstrap, Draws, Estimate, estimate, undefined
from lungate_training.evaluation.groups import UNKNOWN


@dataclass(eq=False)
class LabelledScores:
    """Films that got no score stay in, as not flagged."""

    condition: str
    threshold: float
    films: Sequence[Row]
    positive: Array
    screened: Array
    probability: Array  # 0 where there is none. Another's scores may be on any scale
    indeterminate: Array
    groups: dict[str, Array]  # as `groups_of` gives them
    are_probabilities: bool = True
    prior_seed: int = 0
    part_of: int = 0  # so many films, if `where` chose these

    @cached_property
    def flagged(self) -> Array:
        return self.screened & (self.probability >= self.threshold)

    @cached_property
    def label(self) -> Array:
        return np.array([film.label or UNKNOWN for film in self.films], str)

    @cached_property
    def patient(self) -> Array:
        """A number for each."""
        return np.unique([film.group for film in self.films], return_inverse=True)[1]

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(self.patient, self.prior_seed, self.part_of)

    @property
    def source(self) -> Array:
        return self.groups["source"]

    @property
    def view(self) -> Array:
        return self.groups["view"]

    @property
    def is_adult(self) -> Array:
        return self.groups["age_group"] != "child"

    def where(self, keep: Array) -> LabelledScores:
        return replace(
            self,
            films=list(compress(self.films, keep)),
            part_of=self.part_of or len(self.films),
            positive=self.positive[keep],
            screened=self.screened[keep],
            probability=self.probability[keep],
            indeterminate=self.indeterminate[keep],
            groups={name: column[keep] for name, column in self.groups.items()},
        )

    def count_patients(self, among: Array) -> int:
        return len(np.unique(self.patient[among]))

    def detection(self) -> dict[str, Draws]:
        """The condition against the rest. Every command that gives one of these figures takes it from here."""
        bootstrap, positive, screened = self.bootstrap, self.positive, self.screened
        sensitivity, specificity = bootstrap.share(self.flagged, positive), bootstrap.share(~self.flagged, ~positive)
        sides = positive & screened, ~positive & screened  # a film with no score has no place in a ranking
        calibration_error = undefined()
        if self.are_probabilities:
            calibration_error = bootstrap.calibration_error(self.probability, positive, screened)
        return {
            "auc": bootstrap.auc(self.probability, *sides),
            "average_precision": bootstrap.average_precision(self.probability, *sides),
            "sensitivity": sensitivity,
            "specificity": specificity,
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "youden": sensitivity + specificity - 1,
            "calibration_error": calibration_error,
            "indeterminate": bootstrap.share(self.indeterminate, screened),
        }

    def auc(self, scores: Array, positive: Array, negative: Array, strata: Array | None = None) -> Estimate | None:
        return estimate(self.bootstrap.auc(scores, positive & self.screened, negative & self.screened, strata))

    def share(self, chosen: Array, among: Array) -> Estimate | None:
        return estimate(self.bootstrap.share(chosen, among))
