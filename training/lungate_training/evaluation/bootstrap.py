"""Figures with intervals, by a Bayesian bootstrap over patients, since one patient's films are alike.

Each method gives `Draws`: the figure itself, followed by its value under 1,000 random weightings of the patients.
Draws can be added and subtracted, so a figure that is made of others gets the right interval.
"""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from lungate.arrays import Array

Draws = Array
_DRAWS = 1000


class Estimate(TypedDict):
    value: float
    low: float
    high: float


def estimate(draws: Draws) -> Estimate | None:
    """The value with its 95% interval, or None where it is undefined."""
    value = float(draws[0])
    if not np.isfinite(value):
        return None
    low, high = np.quantile(draws[1:], [0.025, 0.975]).tolist()
    return {"value": value, "low": min(low, value), "high": max(high, value)}


def show(found: Estimate | None) -> str:
    return "-" if found is None else "{value:.3f} ({low:.3f} to {high:.3f})".format(**found)


class Bootstrap:
    """`patients` names each film's. The same patients get the same weights in any order, so results can be paired."""

    def __init__(self, patients: Sequence[str], prior_seed: int = 0) -> None:
        names, self._patient = np.unique(patients, return_inverse=True)
        by_patient = np.random.default_rng(0).standard_exponential((_DRAWS, len(names)), np.float32)
        self._weights = np.vstack([np.ones(len(patients), np.float32), by_patient[:, self._patient]])
        self._prior_seed = prior_seed

    def mean(self, values: Array, among: Array) -> Draws:
        """Of values between 0 and 1 that vary by degrees, such as Dice."""
        draws = _ratio(self._weights @ (values * among), self._weights @ among)
        if self._count_patients(among) == 1:  # one patient shows nothing of how patients vary
            draws[1:] = np.linspace(0, 1, _DRAWS)
        return draws

    def share(self, chosen: Array, among: Array) -> Draws:
        """The share of the films `among` that are `chosen`."""
        return self._with_prior(_ratio(self._weights @ (chosen & among), self._weights @ among), among)

    def correlation(self, first: Array, second: Array) -> Draws:
        """Pearson's. It is undefined if either never varies, or with fewer than three patients."""
        if len(np.unique(self._patient)) < 3 or not (np.ptp(first) and np.ptp(second)):
            return np.full(len(self._weights), np.nan)
        weights = self._weights / self._weights.sum(1, np.float64, keepdims=True)
        x, y = (values - (weights @ values)[:, None] for values in (first, second))
        return (weights * x * y).sum(1) / np.sqrt((weights * x * x).sum(1) * (weights * y * y).sum(1))

    def balanced_accuracy(self, truth: Array, called: Array, classes: int = 2) -> Draws:
        return np.mean([self.share(called == label, truth == label) for label in range(classes)], 0)

    def auc(self, scores: Array, positive: Array, negative: Array, strata: Array | None = None) -> Draws:
        """The chance that a positive outscores a negative. With `strata`, only pairs from one stratum count."""
        strata = np.zeros(len(scores)) if strata is None else strata
        won, pairs = np.zeros((2, len(self._weights)))
        paired = np.zeros(len(scores), bool)
        for stratum in (strata == name for name in np.unique(strata)):
            ours, theirs = positive & stratum, np.flatnonzero(negative & stratum)
            if not (ours.any() and theirs.size):
                continue
            theirs = theirs[np.argsort(scores[theirs])]
            below = np.pad(np.cumsum(self._weights[:, theirs], 1, np.float64), ((0, 0), (1, 0)))
            beaten = below[:, np.searchsorted(scores[theirs], scores[ours], "left")]
            beaten_or_tied = below[:, np.searchsorted(scores[theirs], scores[ours], "right")]
            won += (self._weights[:, ours] * (beaten + beaten_or_tied) / 2).sum(1)
            pairs += self._weights[:, ours].sum(1, np.float64) * below[:, -1]
            paired |= stratum
        rarer_side = min(positive & paired, negative & paired, key=self._count_patients)
        return self._with_prior(_ratio(won, pairs), rarer_side)

    def average_precision(self, scores: Array, positive: Array, negative: Array) -> Draws:
        if not negative.any():
            return np.full(len(self._weights), np.nan)
        order = np.argsort(-scores)
        last_of_tie = np.searchsorted(-scores[order], -scores[order], "right") - 1
        hits = self._weights[:, order] * positive[order]
        flagged = np.cumsum(self._weights[:, order] * (positive | negative)[order], 1)
        precision = np.nan_to_num(_ratio(np.cumsum(hits, 1), flagged))[:, last_of_tie]
        return self._with_prior(_ratio((hits * precision).sum(1), hits.sum(1)), positive)

    def calibration_error(self, probabilities: Array, positive: Array, among: Array) -> Draws:
        """Expected calibration error."""
        gaps = calibration_bins(probabilities) * ((probabilities - positive) * among)[:, None]
        draws = _ratio(np.abs(self._weights @ gaps).sum(1), self._weights @ among)
        # Noise only ever adds to a sum of absolute gaps, so the draws are moved back to centre on the figure.
        draws[1:] = np.maximum(draws[1:] - draws[1:].mean() + draws[0], 0)
        return draws

    def _count_patients(self, among: Array) -> int:
        return len(np.unique(self._patient[among]))

    def _with_prior(self, draws: Draws, among: Array) -> Draws:
        """Jeffreys' prior adds half a patient who is right and half a one who is wrong, so 3 of 3 is no certainty."""
        patients = self._count_patients(among)
        if not patients:
            return draws
        rng = np.random.default_rng([self._prior_seed, patients, int(np.flatnonzero(among)[0])])
        right, wrong = rng.gamma(0.5, size=(2, _DRAWS))
        total = self._weights[1:] @ among * patients / among.sum()
        return np.concatenate([draws[:1], (draws[1:] * total + right) / (total + right + wrong)])


def calibration_bins(probabilities: Array) -> Array:
    """Film x bin, for ten bins of equal width."""
    return np.eye(10)[np.minimum((probabilities * 10).astype(int), 9)]


def _ratio(above: Array, below: Array) -> Array:
    """Not a number where there is nothing below."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return above.astype(np.float64) / below
