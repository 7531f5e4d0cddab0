"""Platt scaling and the threshold, for the target or for one finding."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from lungate.arrays import Array
from lungate.releases.calibration import Calibration, logit, sigmoid
from lungate.results.extent import OPACITY
from lungate_export.fitting.goal import Goal
from lungate_training.data.films import Film, count

_MOST_MARGIN = 0.5


def calibrate(condition: str, log_odds: Array, positive: Array, films: Sequence[Film], goal: Goal) -> Calibration:
    """Platt's method, with his softened labels so that a clean separation does not claim certainty."""
    soft = np.where(positive, (positive.sum() + 1) / (positive.sum() + 2), 1 / ((~positive).sum() + 2))
    # Another's model may give logits of any size, and the bounds below are for ones of about our own.
    scale = float(np.clip(log_odds.std(), 1e-6, 1))
    middle = float(log_odds.mean())
    scaled = (log_odds - middle) / scale

    def loss(line: Array) -> float:
        odds = line[0] * scaled + line[1]
        return float((np.logaddexp(0, odds) - soft * odds).sum())

    start = [1 / max(1, scaled.std()), logit(positive.mean())]
    slope, intercept = minimize(loss, start, bounds=[(1e-3, 5), (None, None)]).x
    return _with_threshold(
        condition, slope / scale, intercept - slope * middle / scale, log_odds, positive, films, goal
    )


def keep_calibrated(condition: str, log_odds: Array, positive: Array, films: Sequence[Film], goal: Goal) -> Calibration:
    """For log-odds that are calibrated already. They move only if they expect too few positives, or too many."""
    shift = logit(positive.mean()) - logit(sigmoid(log_odds).mean())
    return _with_threshold(condition, 1, shift, log_odds, positive, films, goal)


def _with_threshold(
    condition: str, slope: float, intercept: float, log_odds: Array, positive: Array, films: Sequence[Film], goal: Goal
) -> Calibration:
    sensitivity = goal.sensitivities[condition]
    # The rank at which a new positive is flagged as often as asked, on average.
    threshold = np.quantile(log_odds[positive], 1 - sensitivity, method="weibull")
    # A mark or a change of contrast can carry a faint opacity across the threshold, so the nearer misses get a doubt.
    half_the_misses = np.quantile(log_odds[positive], (1 - sensitivity) / 2, method="weibull")
    margin = min(slope * (threshold - half_the_misses), _MOST_MARGIN) if condition == OPACITY else 0
    calibration = Calibration(
        margin=margin,
        slope=slope,
        intercept=intercept,
        prevalence=float(positive.mean()),
        threshold=float(sigmoid(slope * threshold + intercept - 1e-6)),
        target_sensitivity=sensitivity,
        films=count(films),
    )
    prevalence = goal.prevalences.get(condition)
    return calibration.at_prevalence(prevalence) if prevalence else calibration
