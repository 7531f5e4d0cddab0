"""Figures with intervals. Patients are resampled, not films, since one patient's films are alike.

Each statistic takes a matrix of film weights, one row for each resampling, and gives a value for each row.
"""

from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np

from lungate.arrays import Array

Statistic = Callable[[Array], Array]


class Estimate(TypedDict):
    value: float
    low: float
    high: float


class Bootstrap:
    def __init__(self, groups: Sequence[str], draws: int = 1000) -> None:
        names, which = np.unique(groups, return_inverse=True)
        picks = (
            np.random.default_rng(0).multinomial(len(names), np.ones(len(names)) / len(names), draws)
            if len(names)
            else np.zeros((draws, 0))
        )
        self.weights = np.vstack([np.ones(len(which)), picks[:, which]]).astype(np.float32)

    def __call__(self, statistic: Statistic) -> Estimate | None:
        """The value with its 95% interval, or None where it is undefined."""
        with np.errstate(invalid="ignore", divide="ignore"):
            values = statistic(self.weights)
        if not np.isfinite(values[0]):
            return None
        low, high = np.nanquantile(values[1:], [0.025, 0.975])
        return {"value": float(values[0]), "low": float(low), "high": float(high)}


def mean(values: Array, among: Array | None = None) -> Statistic:
    counted = np.ones(len(values)) if among is None else among.astype(float)
    return lambda weights: weights @ (values * counted) / (weights @ counted)


def balanced_accuracy(truth: Array, called: Array, classes: int = 2) -> Statistic:
    recalls = [mean(called == label, truth == label) for label in range(classes)]
    return lambda weights: np.mean([recall(weights) for recall in recalls], 0)


def auc(scores: Array, positive: Array, negative: Array, strata: Array | None = None) -> Statistic:
    """The chance that a positive outscores a negative. With `strata`, only pairs from one stratum count."""
    layers = [np.ones(len(scores), bool)] if strata is None else [strata == name for name in np.unique(strata)]

    def statistic(weights: Array) -> Array:
        won, pairs = np.zeros((2, len(weights)))
        for layer in layers:
            ours, theirs = positive & layer, np.flatnonzero(negative & layer)
            theirs = theirs[np.argsort(scores[theirs])]
            below = np.pad(np.cumsum(weights[:, theirs], 1), ((0, 0), (1, 0)))
            beaten = (
                sum(below[:, np.searchsorted(scores[theirs], scores[ours], side)] for side in ("left", "right")) / 2
            )
            won += (weights[:, ours] * beaten).sum(1)
            pairs += weights[:, ours].sum(1) * below[:, -1]
        return won / pairs

    return statistic


def average_precision(scores: Array, positive: Array, negative: Array) -> Statistic:
    order = np.argsort(-scores)
    last_of_tie = np.searchsorted(-scores[order], -scores[order], "right") - 1

    def statistic(weights: Array) -> Array:
        hits = weights[:, order] * positive[order]
        flagged = np.cumsum(weights[:, order] * (positive | negative)[order], 1)
        precision = np.nan_to_num(np.cumsum(hits, 1) / flagged)[:, last_of_tie]
        return (hits * precision).sum(1) / hits.sum(1) + (0 if negative.any() else np.nan)

    return statistic


def calibration_bins(probabilities: Array) -> Array:
    """Film x bin, for ten bins of equal width."""
    return np.eye(10)[np.minimum((probabilities * 10).astype(int), 9)]


def calibration_error(probabilities: Array, positive: Array, among: Array) -> Statistic:
    """Expected calibration error."""
    gaps = calibration_bins(probabilities) * ((probabilities - positive) * among)[:, None]
    return lambda weights: np.abs(weights @ gaps).sum(1) / (weights @ among)


def show(estimate: Estimate | None) -> str:
    return "-" if estimate is None else "{value:.3f} ({low:.3f} to {high:.3f})".format(**estimate)
