"""How several classifiers' logits become one set of class probabilities. Each function takes one film or many."""

from collections.abc import Sequence

import numpy as np

from lungate.arrays import Array
from lungate.releases.calibration import Calibration
from lungate.releases.stored import Numbers, Stored


def log_odds(logits: Array, target: int) -> Array:
    """Of one class against all the others."""
    return logits[..., target] - np.logaddexp.reduce(np.delete(logits, target, -1), -1)


def negative_labels(target: str) -> set[str]:
    """The labels that say only that a film is not of the target class."""
    return {"negative", f"not_{target}", f"non_{target}", f"no_{target}"}


def align(values: Array, labels: Sequence[str], classes: Sequence[str], target: str) -> Array:
    """One classifier's logits or maps, whose first axis follows its own labels, over the release's classes.

    A class that it does not know gets its `negative` value if it has one, and otherwise the mean of its values.
    """
    known = dict(zip(labels, values, strict=True))
    negative = negative_labels(target).intersection(labels)
    unknown = known[min(negative)] if negative else values.mean(0)
    return np.array([known.get(name, unknown) for name in classes])


class Fusion(Stored):
    weights: Numbers  # member x class out x class in
    bias: Numbers

    def together(self, logits: Array) -> Array:
        """`logits` end in member x class."""
        return np.einsum("moi,...mi->...o", self.weights, logits.astype(np.float64)) + self.bias

    def alone(self, logits: Array) -> Array:
        """For each member, what the ensemble would say if all agreed with it."""
        return logits.astype(np.float64) @ self.weights.sum(0).T + self.bias


class ClassHead(Stored):
    """What is fitted on top of the models that give class logits, which are its members."""

    names: tuple[str, ...]
    target: str  # the class that the decision is about
    lookalike: str = ""  # the class of which the target is a kind
    fusion: Fusion
    calibration: Calibration
    disagreement: float  # in log-odds. Members further apart, on either side of the threshold, raise a doubt

    @property
    def target_index(self) -> int:
        return self.names.index(self.target)

    def probability(self, fused: Array) -> Array:
        """Of the target."""
        return self.calibration.probability(log_odds(fused, self.target_index))
