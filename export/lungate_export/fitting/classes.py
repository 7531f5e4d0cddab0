"""Fusion, calibration and the threshold, fitted to the classifiers' logits. Needs no PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from lungate.arrays import Array
from lungate.releases.fusion import Calibration, Fusion, log_odds, logit, sigmoid
from lungate_training.data.contrasts import log_priors
from lungate_training.data.films import count
from lungate_training.evaluation.cases import Case


@dataclass(frozen=True)
class Goal:
    classes: tuple[str, ...]
    target: str
    lookalike: str  # the class of which the target is a kind, if any
    sensitivity: float
    prevalence: float | None  # None takes that of the films

    @property
    def index(self) -> int:
        return self.classes.index(self.target)


def fit(cases: Sequence[Case], goal: Goal) -> tuple[Fusion, Calibration]:
    logits = np.stack([case.logits for case in cases]).astype(np.float64)
    # A label that is no class says only that the film is not the target.
    allowed = np.array([
        [name == case.film.label if case.film.label in goal.classes else name != goal.target for name in goal.classes]
        for case in cases
    ])  # fmt: skip
    weights = _member_weights(cases, logits, allowed, goal)
    unbiased = Fusion(weights=weights, bias=np.zeros(len(goal.classes))).together(logits)
    bias = minimize(lambda bias: _loss(unbiased + bias, allowed) + 0.05 * bias @ bias, np.zeros(len(goal.classes))).x
    fusion = Fusion(weights=weights, bias=bias)
    return fusion, _calibrate(log_odds(fusion.together(logits), goal.index), allowed[:, goal.index], cases, goal)


def _loss(logits: Array, allowed: Array) -> float:
    return float((logsumexp(logits, 1) - logsumexp(logits, 1, allowed)).sum())


def _member_weights(cases: Sequence[Case], logits: Array, allowed: Array, goal: Goal) -> Array:
    """Two weights a member: one for its classes, one for what sets the target apart from its lookalike.

    Both are fitted inside sources, so the second stays near 0 unless one source has films that bear it out.
    """
    members, classes = logits.shape[1:]
    apart = np.zeros((classes, classes))
    if goal.lookalike:
        apart[goal.index, [goal.index, goal.classes.index(goal.lookalike)]] = 1, -1
    parts = np.stack([np.eye(classes) - apart, apart])
    views = np.einsum("poi,fmi->pmfo", parts, logits).reshape(2 * members, *allowed.shape)
    priors = log_priors([case.film for case in cases], allowed / allowed.sum(1, keepdims=True))
    usual = np.repeat([1 / members, 0], members)

    def loss(values: Array) -> float:
        weights, bias = values[: len(usual)], values[len(usual) :]
        fused = np.tensordot(weights, views, 1) + bias + priors
        return _loss(fused, allowed) + 10 * ((weights - usual) ** 2).sum() + 0.5 * bias @ bias

    bounds = [(0.02, None)] * members + [(0, None)] * members + [(None, None)] * classes
    fitted = minimize(loss, np.concatenate([usual, np.zeros(classes)]), bounds=bounds).x
    return np.einsum("pm,poi->moi", fitted[: len(usual)].reshape(2, members), parts)


def _calibrate(scores: Array, positive: Array, cases: Sequence[Case], goal: Goal) -> Calibration:
    """Platt's method, with his softened labels so that a clean separation does not claim certainty."""
    soft = np.where(positive, (positive.sum() + 1) / (positive.sum() + 2), 1 / ((~positive).sum() + 2))

    def loss(line: Array) -> float:
        odds = line[0] * scores + line[1]
        return float((np.logaddexp(0, odds) - soft * odds).sum())

    slope, intercept = minimize(loss, [1.0, logit(positive.mean())], bounds=[(0.01, 5), (None, None)]).x
    # The rank at which a new positive is flagged as often as asked, on average.
    threshold = np.quantile(scores[positive], 1 - goal.sensitivity, method="weibull")
    calibration = Calibration(
        slope=slope,
        intercept=intercept,
        prevalence=float(positive.mean()),
        threshold=float(sigmoid(slope * threshold + intercept - 1e-6)),
        target_sensitivity=goal.sensitivity,
        films=count([case.film for case in cases]),
    )
    return calibration.at_prevalence(goal.prevalence) if goal.prevalence else calibration
