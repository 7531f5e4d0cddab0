"""How strange a film is: the RANDGANs' summed score, fused with a distance between a classifier's features."""

import numpy as np

from lungate.arrays import Array
from lungate.releases.stored import Numbers, Stored


class Gaussian(Stored):
    """One known class's features, as a Gaussian."""

    mean: Numbers
    whitening: Numbers


class Anomaly(Stored):
    member: int  # the classifier whose features are used
    projection: Numbers
    clouds: dict[str, Gaussian]
    # Of the RANDGAN score and the feature distance, so that known films have mean 0 and deviation 1.
    weights: Numbers
    offset: float

    def distances(self, features: Array) -> Array:
        """The Mahalanobis distance to each known class, in the last axis."""
        projected = features @ self.projection
        each = [np.linalg.norm((projected - cloud.mean) @ cloud.whitening, axis=-1) for cloud in self.clouds.values()]
        return np.stack(each, -1)

    def parts(self, randgan_scores: Array, distances: Array) -> Array:
        return np.stack([randgan_scores.sum(-1), np.log(distances + 1e-6).mean(-1)], -1)

    def score(self, randgan_scores: Array, distances: Array) -> Array:
        return self.parts(randgan_scores, distances) @ self.weights + self.offset
