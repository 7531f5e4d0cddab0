"""Fitting one condition, the target or a finding, and measuring that fit by cross-validation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from lungate.arrays import Array
from lungate.pipeline.heads.findings import finding_logits
from lungate.releases.calibration import Calibration
from lungate_export.fitting.calibration import calibrate
from lungate_export.fitting.classes import fit_classes, logits_of, opacity_logits_of
from lungate_export.fitting.goal import Goal
from lungate_training.evaluation.bootstrap import Bootstrap, estimate
from lungate_training.evaluation.cases import Case
from lungate_training.evaluation.labels import truth

_FOLDS = 5


def labelled(cases: Sequence[Case], condition: str, goal: Goal) -> list[Case]:
    return [case for case in cases if truth(case.film, condition, goal.target) is not None]


def patients_by_side(cases: Sequence[Case], condition: str, goal: Goal) -> tuple[int, int]:
    """How many have the condition, and how many do not."""
    positive = {case.film.group for case in cases if truth(case.film, condition, goal.target) is True}
    negative = {case.film.group for case in cases if truth(case.film, condition, goal.target) is False}
    return len(positive), len(negative)


def fit_finding(cases: Sequence[Case], finding: str, goal: Goal) -> Calibration:
    films = [case.film for case in cases]
    return calibrate(finding, _finding_logits(cases, finding), _positive(cases, finding, goal), films, goal)


def cross_validate(cases: Sequence[Case], condition: str, goal: Goal) -> dict[str, float]:
    """A release's `quality` for one condition. Each film is scored by a fit that never saw its patient."""
    positive, patients = _positive(cases, condition, goal), [case.film.group for case in cases]
    fewest = min(patients_by_side(cases, condition, goal))
    probability, flagged = np.zeros(len(cases)), np.zeros(len(cases), bool)
    scored = np.zeros(len(cases), bool)
    folds = StratifiedGroupKFold(min(_FOLDS, fewest), shuffle=True, random_state=0)
    for train, test in folds.split(patients, positive, patients):
        if len(set(positive[train])) == 2 and len(test):
            held_out, threshold = _held_out([cases[at] for at in train], [cases[at] for at in test], condition, goal)
            probability[test], flagged[test], scored[test] = held_out, held_out >= threshold, True

    bootstrap, positive, negative = Bootstrap(patients), positive & scored, ~positive & scored
    quality = {"films": len(cases), "positives": int(positive.sum()), "patients_on_rarer_side": fewest}
    draws = {
        "auc": bootstrap.auc(probability, positive, negative),
        "sensitivity": bootstrap.share(flagged, positive),
        "specificity": bootstrap.share(~flagged, negative),
        "calibration_error": bootstrap.calibration_error(probability, positive, scored),
    }
    if condition == goal.target:
        lookalike = np.array([case.film.label == goal.lookalike for case in cases]) & scored
        sources = np.array([case.film.source for case in cases])
        beside_positives = np.array(patients)[lookalike & np.isin(sources, sources[positive])]
        quality["lookalike_patients_beside_positives"] = len(set(beside_positives))
        draws["lookalike_flagged"] = bootstrap.share(flagged, lookalike)
        draws["lookalike_auc_inside_sources"] = bootstrap.auc(probability, positive, lookalike, sources)

    figures = {name: float(value) for name, value in quality.items()}
    for name, found in draws.items():
        if figure := estimate(found):
            figures |= {name: figure["value"], f"{name}_low": figure["low"], f"{name}_high": figure["high"]}
    prefix = "" if condition == goal.target else f"{condition}."
    return {prefix + name: round(value, 4) for name, value in figures.items()}


def _held_out(train: Sequence[Case], test: Sequence[Case], condition: str, goal: Goal) -> tuple[Array, float]:
    """The probabilities of `test`, and the threshold, at the prevalence of the films."""
    goal = replace(goal, prevalences={})
    if condition == goal.target:
        head = fit_classes(train, goal)
        return head.probability(logits_of(test, goal), opacity_logits_of(test)), head.calibration.threshold
    calibration = fit_finding(train, condition, goal)
    return calibration.probability(_finding_logits(test, condition)), calibration.threshold


def _positive(cases: Sequence[Case], condition: str, goal: Goal) -> Array:
    return np.array([truth(case.film, condition, goal.target) for case in cases], bool)


def _finding_logits(cases: Sequence[Case], finding: str) -> Array:
    return np.array([finding_logits(case.tensors)[finding] for case in cases])
