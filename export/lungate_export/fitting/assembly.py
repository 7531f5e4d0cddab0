"""A release from models and labelled films, whether at export or at a site."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from lungate.errors import LungateError
from lungate.pipeline.scoring import score
from lungate.releases.anomaly import AnomalyHead
from lungate.releases.calibration import Calibration
from lungate.releases.manifest import ENOUGH_PATIENTS, Heads, Release
from lungate.releases.model import ModelFile, Role
from lungate.releases.reference import Reference
from lungate.results.extent import OPACITY
from lungate_export.fitting.classes import fit_classes
from lungate_export.fitting.conditions import cross_validate, fit_finding, labelled, patients_by_side
from lungate_export.fitting.extent_noise import extent_noise
from lungate_export.fitting.goal import Goal
from lungate_export.fitting.limits import limits
from lungate_training.data.row import ADULT_AGE
from lungate_training.evaluation.cases import Case, Screening
from lungate_training.evaluation.labels import truth

log = logging.getLogger(__name__)

_OLDEST = 120


@dataclass(frozen=True)
class Draft:
    """What a release has before its conditions are fitted."""

    name: str
    models: tuple[ModelFile, ...]
    anomaly: AnomalyHead | None
    base: Release | None = None  # the release that it is made from
    unchanged: Collection[str] = field(default_factory=set)  # conditions whose models are all as in `base`


def assemble(draft: Draft, screening: Screening, goal: Goal, refit: Sequence[str], *, least: int) -> Release:
    """Fit each condition of `refit` that has `least` patients on either side. The others keep the base's fit."""
    base = draft.base
    if base and goal.target and goal.target not in refit:
        ages = base.ages
    else:
        ages = _age_range(screening.cases, [goal.target] if goal.target else refit, goal)
    cases = [case for case in screening.cases if _is_in_range(case, ages)]
    fitted = _with_enough_patients(cases, refit, goal, least, ages)

    classes, findings = None, dict[str, Calibration]()
    quality: dict[str, float] = {}
    for condition in reversed(goal.conditions):  # the target comes last, since it may build on lung opacity
        if condition == goal.target and goal.lookalike and _learned_a_cause(draft.models):
            goal = replace(goal, opacity=findings.get(OPACITY))
        if condition in fitted:
            own = labelled(cases, condition, goal)
            quality |= cross_validate(own, condition, goal)
            if condition == goal.target:
                classes = fit_classes(own, goal)
            else:
                findings[condition] = fit_finding(own, condition, goal)
        elif base and condition in draft.unchanged and condition in base.calibrations:
            prefix = "" if condition == goal.target else f"{condition}."
            quality |= {prefix + name: value for name, value in base.quality_of(condition).items()}
            if condition == goal.target:
                classes = base.heads.classes
            else:
                findings[condition] = base.calibrations[condition]

    release = Release(
        name=draft.name,
        quality=quality,
        ages=ages,
        models=draft.models,
        heads=Heads(
            classes=classes, findings={name: findings.get(name) for name in goal.findings}, anomaly=draft.anomaly
        ),
        fingerprints=_fingerprints(draft, screening, fitted),
    )
    scores = {case.film.where: score(release, case.tensors).scores for case in screening.cases}
    everyone = [each for each in scores.values() if each]
    in_range = [each for case in cases if (each := scores[case.film.where])]
    reference = Reference.of(everyone, in_range, len(screening.refused))
    quality |= extent_noise(release, cases, base if OPACITY in draft.unchanged else None)
    return release.model_copy(update={"reference": reference, "limits": limits(release), "quality": quality})


def _learned_a_cause(models: Sequence[ModelFile]) -> bool:
    """A model of opacity that also gives class logits has learned them among opaque films alone."""
    return any({Role.EXTENT, Role.CLASS_LOGITS} <= model.roles for model in models)


def _with_enough_patients(
    cases: Sequence[Case], conditions: Sequence[str], goal: Goal, least: int, ages: tuple[float, float]
) -> list[str]:
    """Raises if the target falls short, or if all do. A rare finding must not stop the common ones."""
    enough, shortfalls = [], {}
    for condition in conditions:
        positives, negatives = patients_by_side(cases, condition, goal)
        if min(positives, negatives) >= least:
            enough.append(condition)
        else:
            shortfalls[condition] = (
                f"calibration needs at least {least} patients with {condition} and {least} without. Among the screened "
                f"films of ages {ages[0]:g} to {ages[1]:g} there are {positives} with and {negatives} without."
            )
    if goal.target in shortfalls or (shortfalls and not enough):
        raise LungateError(next(iter(shortfalls.values())))
    for condition, words in shortfalls.items():
        log.warning("%s is not fitted: %s", condition, words)
    return enough


def _age_range(cases: Sequence[Case], conditions: Sequence[str], goal: Goal) -> tuple[float, float]:
    """A release speaks for children, or for adults, only if enough of its positives are such, or most of them."""
    positives = [case.film for case in cases if any(truth(case.film, name, goal.target) for name in conditions)]
    children = len({film.group for film in positives if film.child})
    adults = len({film.group for film in positives if not film.child})
    youngest = 0 if children >= ENOUGH_PATIENTS or children > adults else ADULT_AGE
    oldest = _OLDEST if adults >= ENOUGH_PATIENTS or adults >= children else ADULT_AGE
    return youngest, oldest


def _is_in_range(case: Case, ages: tuple[float, float]) -> bool:
    youngest, oldest = ages
    return youngest < ADULT_AGE if case.film.child else oldest > ADULT_AGE


def _fingerprints(draft: Draft, screening: Screening, fitted: Sequence[str]) -> list[bytes] | None:
    ours = [film.fingerprint for film in screening.films if film.fingerprint]
    if draft.base is None:
        return ours
    if draft.base.fingerprints is None and not set(draft.unchanged) <= set(fitted):
        return None  # a fit lives on whose films are unknown
    return [*ours, *(draft.base.fingerprints or ())]
