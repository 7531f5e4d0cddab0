"""From the classifiers' logits to calibrated probabilities. Each function takes one film or many."""

from typing import Any

import numpy as np
from pydantic import Field

from lungate.arrays import Array
from lungate.releases.stored import Numbers, Stored


def logit(probability: Any) -> Any:
    bounded = np.clip(probability, 1e-12, 1 - 1e-12)
    return np.log(bounded) - np.log1p(-bounded)


def sigmoid(log_odds: Any) -> Any:
    return np.exp(-np.logaddexp(0, -np.asarray(log_odds, np.float64)))


def log_odds(logits: Array, target: int) -> Array:
    """Of one class against all the others."""
    return logits[..., target] - np.logaddexp.reduce(np.delete(logits, target, -1), -1)


class Fusion(Stored):
    weights: Numbers  # member x class out x class in
    bias: Numbers

    def together(self, logits: Array) -> Array:
        """`logits` end in member x class."""
        return np.einsum("moi,...mi->...o", self.weights, logits.astype(np.float64)) + self.bias

    def alone(self, logits: Array) -> Array:
        """For each member, what the ensemble would say if all agreed with it."""
        return logits.astype(np.float64) @ self.weights.sum(0).T + self.bias


class Calibration(Stored):
    slope: float = Field(gt=0)
    intercept: float
    prevalence: float = Field(gt=0, lt=1)
    threshold: float = Field(ge=0, le=1)
    target_sensitivity: float = Field(gt=0, le=1)
    films: dict[str, dict[str, int]]  # how many it was fitted on, by source and label

    def probability(self, fused: Array, target: int) -> Array:
        return sigmoid(self.slope * log_odds(fused, target) + self.intercept)

    def probabilities(self, fused: Array, target: int) -> Array:
        """For one film. The other classes share what the target leaves, in their own proportions."""
        probability, others = self.probability(fused, target), np.delete(fused, target)
        return np.insert((1 - probability) * np.exp(others - np.logaddexp.reduce(others)), target, probability)

    def shift_to(self, prevalence: float) -> float:
        return float(logit(prevalence) - logit(self.prevalence))

    def at_prevalence(self, prevalence: float) -> "Calibration":
        """Bayes' rule. The threshold moves with the probabilities, so no decision changes."""
        shift = self.shift_to(prevalence)
        threshold = float(sigmoid(logit(self.threshold) + shift))
        return self.model_copy(
            update={"intercept": self.intercept + shift, "prevalence": prevalence, "threshold": threshold}
        )
