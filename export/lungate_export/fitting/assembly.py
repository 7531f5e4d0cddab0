"""A release from models and labelled films, whether at export or at a site. Needs no PyTorch."""

from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.releases.anomaly import Anomaly
from lungate.releases.fusion import logit
from lungate.releases.manifest import Doubts, Models, Reference, Release
from lungate_export.fitting.classes import Goal, fit
from lungate_training.data.films import ADULT_AGE
from lungate_training.evaluation import statistics
from lungate_training.evaluation.cases import Case, Screening

ENOUGH_PATIENTS = 20  # on either side. With fewer, one patient moves the threshold's sensitivity by over 5 points.
_SPELLING = {"covid": "COVID-19"}


def assemble(name: str, models: Models, anomaly: Anomaly, screening: Screening, goal: Goal, *, least: int) -> Release:
    """Raises unless there are `least` patients on either side."""
    ages, cases = _in_age_range(screening.cases, goal.target)
    positive = np.array([case.film.label == goal.target for case in cases], bool)
    patients = [_patients(cases, side) for side in (positive, ~positive)]
    if min(patients) < least:
        raise LungateError(
            f"calibration needs at least {least} patients with {goal.target} and {least} without. Among the screened "
            f"films of ages {ages[0]:g} to {ages[1]:g} there are {patients[0]} with and {patients[1]} without."
        )
    fusion, calibration = fit(cases, goal)
    alone = calibration.probability(fusion.alone(_logits(cases)), goal.index)
    distances = _distances(anomaly, cases).min(1)
    doubts = Doubts(
        disagreement=np.quantile(np.ptp(logit(alone), axis=1), 0.8), distance=np.quantile(distances, 0.99), ages=ages
    )
    probabilities = calibration.probability(fusion.together(_logits(screening.cases)), goal.index)
    everyone, in_range = _anomalies(anomaly, screening.cases), _anomalies(anomaly, cases)
    reference = Reference.of(probabilities, everyone, in_range, len(screening.refused))
    quality = _cross_validate(cases, positive, goal, min(5, *patients))
    return Release(
        name=name,
        limits=_limits(goal, quality, ages, min(patients)),
        quality=quality,
        target=goal.target,
        lookalike=goal.lookalike,
        calibration=calibration,
        doubts=doubts,
        fusion=fusion,
        models=models,
        anomaly=anomaly,
        reference=reference,
    )


def _logits(cases: Sequence[Case]) -> Array:
    return np.stack([case.logits for case in cases])


def _distances(anomaly: Anomaly, cases: Sequence[Case]) -> Array:
    return anomaly.distances(np.stack([case.features[anomaly.member] for case in cases]))


def _anomalies(anomaly: Anomaly, cases: Sequence[Case]) -> Array:
    return anomaly.score(np.stack([case.randgan_scores for case in cases]), _distances(anomaly, cases))


def _patients(cases: Sequence[Case], rows: Array) -> int:
    return len({case.film.group for case, counted in zip(cases, rows, strict=True) if counted})


def _in_age_range(cases: Sequence[Case], target: str) -> tuple[tuple[float, float], list[Case]]:
    """A release speaks for children, or for adults, only if enough of its positives are such."""
    children, adults = (
        len({c.film.group for c in cases if c.film.label == target and c.film.child == child})
        for child in (True, False)
    )
    for_children, for_adults = (
        children >= ENOUGH_PATIENTS or children > adults,
        adults >= ENOUGH_PATIENTS or adults >= children,
    )
    ages = 0 if for_children else ADULT_AGE, 120 if for_adults else ADULT_AGE
    return ages, [case for case in cases if (for_children if case.film.child else for_adults)]


def _cross_validate(cases: Sequence[Case], positive: Array, goal: Goal, folds: int) -> dict[str, float]:
    """Each film is judged by a fit that never saw its patient."""
    groups = [case.film.group for case in cases]
    probability, flagged = np.zeros(len(cases)), np.zeros(len(cases), bool)
    for train, test in StratifiedGroupKFold(folds, shuffle=True, random_state=0).split(groups, positive, groups):
        if positive[train].all() or not positive[train].any():
            raise LungateError("there are too few patients to cross-validate")
        fusion, calibration = fit([cases[index] for index in train], goal)
        calibration = calibration.at_prevalence(float(positive[train].mean()))
        probability[test] = calibration.probability(fusion.together(_logits(cases)[test]), goal.index)
        flagged[test] = probability[test] >= calibration.threshold
    lookalike = np.array([case.film.label == goal.lookalike for case in cases])
    sources = np.array([case.film.source for case in cases])
    estimate = statistics.Bootstrap(groups)
    found = {
        "auc": estimate(statistics.auc(probability, positive, ~positive)),
        "sensitivity": estimate(statistics.mean(flagged, positive)),
        "specificity": estimate(statistics.mean(~flagged, ~positive)),
        "calibration_error": estimate(statistics.calibration_error(probability, positive, np.ones(len(cases)))),
        "lookalike_flagged": estimate(statistics.mean(flagged, lookalike)),
        "lookalike_auc_inside_sources": estimate(statistics.auc(probability, positive, lookalike, sources)),
    }
    quality = {"films": float(len(cases)), "positives": float(positive.sum())}
    quality["lookalike_patients_beside_positives"] = _patients(cases, lookalike & np.isin(sources, sources[positive]))
    for name, figure in found.items():
        if figure:
            quality |= {name: figure["value"], f"{name}_low": figure["low"], f"{name}_high": figure["high"]}
    return {name: round(value, 4) for name, value in quality.items()}


def _limits(goal: Goal, quality: dict[str, float], ages: tuple[float, float], patients: int) -> tuple[str, ...]:
    """Each limit stands for as long as the release's own figures fail to lift it."""
    target, limits = _SPELLING.get(goal.target, goal.target), []
    tells_apart = (
        quality["lookalike_patients_beside_positives"] >= ENOUGH_PATIENTS
        and quality.get("lookalike_auc_inside_sources_low", 0) >= 0.8
        and quality.get("lookalike_flagged", 1) <= 0.3
    )
    if goal.lookalike and not tells_apart:
        limits.append(f"This release cannot tell {target} from other {goal.lookalike}.")
    limits.append(f"A film that is not flagged does not rule out {target}.")
    if ages[0] > 0:
        limits.append("It is for adults only.")
    if patients < ENOUGH_PATIENTS:
        limits.append(f"It was calibrated on only {patients} patients on one side, so its probabilities are rough.")
    return tuple(limits)
