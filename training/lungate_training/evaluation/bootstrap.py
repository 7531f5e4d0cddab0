"""Figures with intervals, by a Bayesian bootstrap over patients, since one patient's films are alike.

Each method gives `Draws`: the figure itself, followed by its value under 1,000 random weightings of the patients.
Draws can be added and subtracted, so a figure that is made of others gets the right interval.
"""

from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np
from scipy.sparse import csr_array

from lungate.arrays import Array

Draws = Array
_DRAWS = 1000
# Past this many films, the draws are made more cheaply, so that time and memory do not grow with films times draws.
# Patients are dealt at random into clusters, which are as independent as they are, and scores are ranked in bands.
_MANY_FILMS = 12_000
_CLUSTERS, _BANDS = 2000, 250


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
    """`patients` names each film's. The same patients get the same weights in any order, so results can be paired.

    `part_of` is the number of films in a table of which these are one group among many.
    """

    def __init__(self, patients: Sequence[str] | Array, prior_seed: int = 0, part_of: int = 0) -> None:
        self._is_large = max(len(patients), part_of) > _MANY_FILMS
        names, self._patient = np.unique(patients, return_inverse=True)
        rng = np.random.default_rng(0)
        self._cluster, clusters = self._patient, len(names)
        if self._is_large and clusters > _CLUSTERS:
            self._cluster, clusters = rng.permutation(len(names))[self._patient] % _CLUSTERS, _CLUSTERS
        self._weights = np.ones((clusters, 1 + _DRAWS))
        self._weights[:, 1:] = rng.standard_exponential((_DRAWS, clusters), np.float32).T
        self._prior_seed = prior_seed

    def mean(self, values: Array, among: Array) -> Draws:
        """Of values between 0 and 1 that vary by degrees, such as Dice."""
        draws = _ratio(self._total(values * among), self._total(among))
        if self._count_patients(among) == 1:  # one patient shows nothing of how patients vary
            draws[1:] = np.linspace(0, 1, _DRAWS)
        return draws

    def share(self, chosen: Array, among: Array) -> Draws:
        """The share of the films `among` that are `chosen`."""
        return self._with_prior(_ratio(self._total(chosen & among), self._total(among)), among)

    def correlation(self, first: Array, second: Array) -> Draws:
        """Pearson's. It is undefined if either never varies, or with fewer than three patients."""
        if len(np.unique(self._patient)) < 3 or not (np.ptp(first) and np.ptp(second)):
            return undefined()
        films = self._total(np.ones(len(first)))

        def covariance(x: Array, y: Array) -> Draws:
            return self._total(x * y) - self._total(x) * self._total(y) / films

        return covariance(first, second) / np.sqrt(covariance(first, first) * covariance(second, second))

    def balanced_accuracy(self, truth: Array, called: Array, classes: int = 2) -> Draws:
        return np.mean([self.share(called == label, truth == label) for label in range(classes)], 0)

    def auc(self, scores: Array, positive: Array, negative: Array, strata: Array | None = None) -> Draws:
        """The chance that a positive outscores a negative. With `strata`, only pairs from one stratum count."""
        strata = np.zeros(len(scores)) if strata is None else strata
        won, pairs = np.zeros((2, 1 + _DRAWS))
        paired = np.zeros(len(scores), bool)
        for stratum in (strata == name for name in np.unique(strata)):
            ours, theirs = positive & stratum, negative & stratum
            if not (ours.any() and theirs.any()):
                continue
            own_pairs = self._total(ours) * self._total(theirs)
            won += own_pairs * self._of_ranking(_auc, scores, ours, theirs)
            pairs += own_pairs
            paired |= stratum
        rarer_side = min(positive & paired, negative & paired, key=self._count_patients)
        return self._with_prior(_ratio(won, pairs), rarer_side)

    def average_precision(self, scores: Array, positive: Array, negative: Array) -> Draws:
        if not (positive.any() and negative.any()):
            return undefined()
        return self._with_prior(self._of_ranking(_average_precision, scores, positive, negative), positive)

    def calibration_error(self, probabilities: Array, positive: Array, among: Array) -> Draws:
        """Expected calibration error."""
        gaps = calibration_bins(probabilities).T * ((probabilities - positive) * among)
        draws = _ratio(np.abs([self._total(of_bin) for of_bin in gaps]).sum(0), self._total(among))
        # Noise only ever adds to a sum of absolute gaps, so the draws are moved back to centre on the figure.
        draws[1:] = np.maximum(draws[1:] - draws[1:].mean() + draws[0], 0)
        return draws

    def _total(self, values: Array) -> Draws:
        """The weighted sum over the films."""
        return np.bincount(self._cluster, values, len(self._weights)) @ self._weights

    def _of_ranking(
        self, figure: Callable[[Array, Array], Array], scores: Array, positive: Array, negative: Array
    ) -> Draws:
        """`figure` takes the weight of the positives and that of the negatives, in bands of score from the lowest."""

        def in_bands(edges: Array, weights: Array) -> Array:
            # A score that lies on an edge has a band to itself, so that it ties with no other.
            band = np.searchsorted(edges, scores, "left") + np.searchsorted(edges, scores, "right")
            shape = 2 * len(edges) + 1, len(weights)
            films = [
                csr_array((np.ones(side.sum()), (band[side], self._cluster[side])), shape)
                for side in (positive, negative)
            ]
            return figure(films[0] @ weights, films[1] @ weights)

        edges = np.unique(scores[positive])
        if not self._is_large or len(edges) <= _BANDS:
            return in_bands(edges, self._weights)
        # The figure stays exact. Only its spread comes from wider bands.
        quantiles = [np.quantile(scores[side], np.linspace(0, 1, _BANDS // 2)) for side in (positive, negative)]
        draws = in_bands(np.unique(quantiles), self._weights)
        return np.clip(draws - draws[0] + in_bands(edges, self._weights[:, :1]), 0, 1)

    def _count_patients(self, among: Array) -> int:
        return int(np.count_nonzero(np.bincount(self._patient[among])))

    def _with_prior(self, draws: Draws, among: Array) -> Draws:
        """Jeffreys' prior adds half a patient who is right and half a one who is wrong, so 3 of 3 is no certainty."""
        patients = self._count_patients(among)
        if not patients:
            return draws
        rng = np.random.default_rng([self._prior_seed, patients, int(np.flatnonzero(among)[0])])
        right, wrong = rng.gamma(0.5, size=(2, _DRAWS))
        total = self._total(among)[1:] * patients / among.sum()
        return np.concatenate([draws[:1], (draws[1:] * total + right) / (total + right + wrong)])


def undefined() -> Draws:
    return np.full(1 + _DRAWS, np.nan)


def _auc(positives: Array, negatives: Array) -> Array:
    beaten = np.cumsum(negatives, 0) - negatives / 2
    return (positives * beaten).sum(0) / (positives.sum(0) * negatives.sum(0))


def _average_precision(positives: Array, negatives: Array) -> Array:
    hit = positives[:, 0] > 0
    hits, flagged = (np.cumsum(weights[::-1], 0)[::-1][hit] for weights in (positives, positives + negatives))
    return (positives[hit] * np.nan_to_num(_ratio(hits, flagged))).sum(0) / positives.sum(0)


def calibration_bins(probabilities: Array) -> Array:
    """Film x bin, for ten bins of equal width."""
    return np.eye(10)[np.minimum((probabilities * 10).astype(int), 9)]


def _ratio(above: Array, below: Array) -> Array:
    """Not a number where there is nothing below."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return above.astype(np.float64) / below
