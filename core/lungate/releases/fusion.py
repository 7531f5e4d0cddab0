"""How several classifiers' logits become one set of class probabilities. Each function takes one film or many."""

from collections.abc import Sequence

import numpy as np

from lungate.arrays import Array
from lungate.releases.calibration import Calibration, logit, sigmoid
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


class GivenOpacity(Stored):
    """The target's probability as a product: that of lung opacity, times that of the target among such films."""

    opacity: Calibration  # a copy, so that stating the finding's prevalence changes no decision about the target
    weights: Numbers  # of each member's contrast between the target and its lookalike
    bias: float

    def log_odds(self, evidence: Array, opacity_logits: Array) -> Array:
        """`evidence` is the weighed contrasts."""
        return logit(self.opacity.probability(opacity_logits) * sigmoid(evidence + self.bias))


def contrasts(logits: Array, names: Sequence[str], target: str, lookalike: str) -> Array:
    """Each member's log-odds of the target against its lookalike, or else against all that it knows."""
    if lookalike in names:
        return logits[..., names.index(target)] - logits[..., names.index(lookalike)]
    return log_odds(logits, names.index(target))


class ClassHead(Stored):
    """What is fitted on top of the models that give class logits, which are its members."""

    names: tuple[str, ...]
    target: str  # the class that the decision is about
    lookalike: str = ""  # the class of which the target is a kind
    fusion: Fusion
    given_opacity: GivenOpacity | None = None  # with it, `fusion` only shares out what the target leaves
    calibration: Calibration
    disagreement: float  # in log-odds. Members further apart, on either side of the threshold, raise a doubt

    @property
    def target_index(self) -> int:
        return self.names.index(self.target)

    @property
    def deciding(self) -> Array:
        """For each member, whether it has a say in the target's probability."""
        if self.given_opacity:
            return self.given_opacity.weights > 0
        return np.ones(len(self.fusion.weights), bool)

    def probability(self, logits: Array, opacity_logits: Array) -> Array:
        """Of the target. `logits` end in member x class, and only `given_opacity` reads the others."""
        if given := self.given_opacity:
            evidence = contrasts(logits, self.names, self.target, self.lookalike) @ given.weights
            return self.calibration.probability(given.log_odds(evidence, opacity_logits))
        return self.calibration.probability(log_odds(self.fusion.together(logits), self.target_index))

    def probability_alone(self, logits: Array, opacity_logits: Array) -> Array:
        """For each member, what that would be if all agreed with it."""
        members = logits.shape[-2]
        agreeing = np.repeat(logits[..., None, :], members, -2)
        return self.probability(agreeing, opacity_logits[..., None])
