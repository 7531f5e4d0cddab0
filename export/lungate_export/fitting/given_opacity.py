"""Fitting the chance that an opacity is due to the target. `opaque` is each film's probability of opacity."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from lungate.arrays import Array
from lungate.releases.calibration import sigmoid

_MOST_BIAS = 8


def fit_weights(opaque: Array, contrasts: Array, positive: Array, sources: Array) -> Array:
    """Each source gets a bias of its own, so a member has weight only for what it tells apart inside one."""
    members = contrasts.shape[1]
    mixed = np.isin(sources, sources[positive]) & np.isin(sources, sources[~positive])
    names, source = np.unique(sources[mixed], return_inverse=True)

    def loss(values: Array) -> float:
        weights, biases = values[:members], values[members:]
        chance = (opaque[mixed] * sigmoid(contrasts[mixed] @ weights + biases[source])).clip(1e-9, 1 - 1e-9)
        return float(weights @ weights - np.log(np.where(positive[mixed], chance, 1 - chance)).sum())

    bounds = [(0, None)] * members + [(-_MOST_BIAS, _MOST_BIAS)] * len(names)
    return minimize(loss, np.zeros(members + len(names)), bounds=bounds).x[:members]


def fit_bias(opaque: Array, evidence: Array, positive: Array) -> float:
    """The one under which the product expects as many positives as there are."""

    def gap(bias: float) -> float:
        return float(abs((opaque * sigmoid(evidence + bias)).sum() - positive.sum()))

    return float(minimize_scalar(gap, bounds=(-_MOST_BIAS, _MOST_BIAS), options={"xatol": 1e-9}).x)
