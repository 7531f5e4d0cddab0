"""From a model's log-odds to a probability and a threshold. Each function takes one film or many."""

from typing import Any, Self

import numpy as np
from pydantic import Field

from lungate.releases.stored import FilmCounts, Stored


def logit(probability: Any) -> Any:
    bounded = np.clip(probability, 1e-12, 1 - 1e-12)
    return np.log(bounded) - np.log1p(-bounded)


def sigmoid(log_odds: Any) -> Any:
    return np.exp(-np.logaddexp(0, -np.asarray(log_odds, np.float64)))


class Calibration(Stored):
    """Platt scaling, for a place where `prevalence` of the patients are positive."""

    slope: float = Field(gt=0)
    intercept: float
    prevalence: float = Field(gt=0, lt=1)
    threshold: float = Field(ge=0, le=1)
    target_sensitivity: float = Field(gt=0, le=1)
    margin: float = Field(0, ge=0)  # in log-odds. A film that is under the threshold by less is too close to call
    films: FilmCounts  # that it was fitted on

    def probability(self, log_odds: Any) -> Any:
        return sigmoid(self.slope * log_odds + self.intercept)

    def is_borderline(self, probability: float) -> bool:
        return bool(0 < logit(self.threshold) - logit(probability) < self.margin)

    def move(self, probability: Any, prevalence: float) -> Any:
        """Bayes' rule: what one of our probabilities would be at another prevalence."""
        return sigmoid(logit(probability) + self._shift(prevalence))

    def at_prevalence(self, prevalence: float) -> Self:
        """The threshold moves with the probabilities, so no decision changes."""
        moved = {
            "intercept": self.intercept + self._shift(prevalence),
            "prevalence": prevalence,
            "threshold": float(self.move(self.threshold, prevalence)),
        }
        return self.model_copy(update=moved)

    def _shift(self, prevalence: float) -> float:
        return float(logit(prevalence) - logit(self.prevalence))
