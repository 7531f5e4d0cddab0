"""The class head: how the classifiers' logits are fused, and the target's calibration."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from lungate.arrays import Array
from lungate.pipeline.heads.classes import member_logits, opacity_logit
from lungate.pipeline.networks import having
from lungate.releases.calibration import logit
from lungate.releases.fusion import ClassHead, Fusion, GivenOpacity, contrasts, log_odds
from lungate.releases.model import Role
from lungate_export.fitting.calibration import calibrate, keep_calibrated
from lungate_export.fitting.given_opacity import fit_bias, fit_weights
from lungate_export.fitting.goal import Goal
from lungate_training.data.contrasts import log_priors
from lungate_training.evaluation.cases import Case

_AGREEING = 0.8  # members count as disagreeing when they are further apart than on this share of films


def fit_classes(cases: Sequence[Case], goal: Goal) -> ClassHead:
    assert goal.target
    logits, index = logits_of(cases, goal), goal.classes.index(goal.target)
    allowed = np.array([_allowed_classes(case.film.label, goal) for case in cases])
    weights = _member_weights(cases, logits, allowed, goal)
    unbiased = Fusion(weights=weights, bias=np.zeros(len(goal.classes))).together(logits)
    bias = minimize(lambda bias: _loss(unbiased + bias, allowed) + 0.05 * bias @ bias, np.zeros(len(goal.classes))).x
    fusion = Fusion(weights=weights, bias=bias)
    films, positive, opacity = [case.film for case in cases], allowed[:, index], opacity_logits_of(cases)
    given = None
    if goal.opacity:
        opaque, apart = goal.opacity.probability(opacity), contrasts(logits, goal.classes, goal.target, goal.lookalike)
        say = fit_weights(opaque, apart, positive, np.array([film.source for film in films]))
        given = GivenOpacity(opacity=goal.opacity, weights=say, bias=fit_bias(opaque, apart @ say, positive))
        calibration = keep_calibrated(goal.target, given.log_odds(apart @ say, opacity), positive, films, goal)
    else:
        calibration = calibrate(goal.target, log_odds(fusion.together(logits), index), positive, films, goal)
    head = ClassHead(
        names=goal.classes,
        target=goal.target,
        lookalike=goal.lookalike,
        fusion=fusion,
        given_opacity=given,
        calibration=calibration,
        disagreement=0,
    )
    if not head.deciding.any():
        return head
    spread = np.ptp(logit(head.probability_alone(logits, opacity)[:, head.deciding]), axis=1)
    return head.model_copy(update={"disagreement": float(np.quantile(spread, _AGREEING))})


def opacity_logits_of(cases: Sequence[Case]) -> Array:
    return np.array([opacity_logit(case.tensors) for case in cases])


def logits_of(cases: Sequence[Case], goal: Goal) -> Array:
    """Film x member x class."""
    assert goal.target
    return np.array([member_logits(case.tensors, goal.classes, goal.target) for case in cases], np.float64)


def _allowed_classes(label: str, goal: Goal) -> list[bool]:
    if label in goal.classes:
        return [name == label for name in goal.classes]
    return [name != goal.target for name in goal.classes]  # any other label says only that it is not the target


def _loss(logits: Array, allowed: Array) -> float:
    return float((logsumexp(logits, 1) - logsumexp(logits, 1, allowed)).sum())


def _member_weights(cases: Sequence[Case], logits: Array, allowed: Array, goal: Goal) -> Array:
    """Each member gets two weights: one for its logits, and one for what sets the target apart from its lookalike.

    Both are fitted on contrasts inside sources, so the second stays near 0 unless one source bears it out.
    """
    members, classes = logits.shape[1:]
    apart = np.zeros((members, classes, classes))
    for member, tensor in enumerate(having(cases[0].tensors, Role.CLASS_LOGITS)):
        if goal.target and goal.lookalike in tensor.labels:
            target = goal.classes.index(goal.target)
            apart[member, target, [target, goal.classes.index(goal.lookalike)]] = 1, -1
    parts = np.stack([np.eye(classes) - apart, apart])
    terms = np.einsum("pmoi,fmi->pmfo", parts, logits).reshape(2 * members, *allowed.shape)
    priors = log_priors([case.film for case in cases], allowed / allowed.sum(1, keepdims=True))
    usual = np.repeat([1 / members, 0], members)

    def loss(values: Array) -> float:
        weights, bias = values[: len(usual)], values[len(usual) :]
        fused = np.tensordot(weights, terms, 1) + bias + priors
        return _loss(fused, allowed) + 10 * ((weights - usual) ** 2).sum() + 0.5 * bias @ bias

    bounds = [(0.02, None)] * members + [(0, None)] * members + [(None, None)] * classes
    fitted = minimize(loss, np.concatenate([usual, np.zeros(classes)]), bounds=bounds).x
    return np.einsum("pm,pmoi->moi", fitted[: len(usual)].reshape(2, members), parts)
