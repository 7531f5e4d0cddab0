"""How strange a film is: the models' summed anomaly scores, fused with a distance between a classifier's features."""

import numpy as np
from pydantic import PositiveFloat

from lungate.arrays import Array
from lungate.releases.stored import Numbers, Stored


class Gaussian(Stored):
    """Of one known class's features."""

    mean: Numbers
    whitening: Numbers
    share: PositiveFloat = 1  # how common the class is, beside the others


class FeatureDistance(Stored):
    member: int  # which of the models with features gives them
    projection: Numbers
    gaussians: dict[str, Gaussian]
    limit: float  # a film further than this from every known class raises a doubt

    def to_classes(self, features: Array) -> Array:
        """The Mahalanobis distance to each known class, in the last axis."""
        projected = features @ self.projection
        whitened = [(projected - gaussian.mean) @ gaussian.whitening for gaussian in self.gaussians.values()]
        return np.stack([np.linalg.norm(each, axis=-1) for each in whitened], -1)

    def mean_log(self, features: Array) -> float:
        """Over the known classes, each by its share. A film far from the commonest class is the more unusual."""
        shares = np.array([gaussian.share for gaussian in self.gaussians.values()])
        return float(np.log(self.to_classes(features) + 1e-6) @ shares / shares.sum())


class AnomalyHead(Stored):
    distance: FeatureDistance | None  # None if no model gives features
    # For the doubt about an unfamiliar film, in an opacity model's features. Without it, `distance` serves for that.
    familiarity: FeatureDistance | None = None
    # Of the summed scores and the log distance, so that films of the known classes have mean 0 and deviation 1.
    weights: Numbers
    offset: float
