"""Whether a release still answers the same at a lower precision, and its own figures there."""

from collections.abc import Iterator, Sequence

import numpy as np

from lungate.releases.manifest import Release
from lungate_export.fitting.conditions import cross_validate, labelled, patients_by_side
from lungate_export.fitting.site import goal_of
from lungate_training.data.row import ADULT_AGE
from lungate_training.evaluation.cases import Case, Screening
from lungate_training.evaluation.figures import dice_figures
from lungate_training.evaluation.predictions import predictions_of

MAX_DROP, SAME_DECISIONS = 0.005, 0.99


def shortfalls(release: Release, before: Screening, after: Screening) -> Iterator[str]:
    """The ways in which `after` is worse on the same films."""
    old, new = _decisions(before.cases), _decisions(after.cases)
    same = np.mean([old.get(film.where) == new.get(film.where) for film in before.films])
    if same < SAME_DECISIONS:
        yield f"only {same:.1%} of decisions are the same"
    was, now = _figures(release, before), _figures(release, after)
    for name, value in was.items():
        if (drop := value - now.get(name, 0)) >= MAX_DROP:
            yield f"{name} drops by {drop:.3f}"


def with_own_quality(release: Release, screening: Screening | None, measured_on: str) -> Release:
    """Figures measured afresh, or where the films do not allow that, marked as those of the release `measured_on`."""
    goal, quality = goal_of(release), dict[str, float]()
    cases = screening.cases if screening else []
    cases = [case for case in cases if not case.film.child or release.ages[0] < ADULT_AGE]
    for condition in release.calibrations:
        if min(patients_by_side(cases, condition, goal)) < 3:
            return release.model_copy(update={"quality_from": release.quality_from or measured_on})
        quality |= cross_validate(labelled(cases, condition, goal), condition, goal)
    return release.model_copy(update={"quality": release.quality | quality, "quality_from": ""})


def _decisions(cases: Sequence[Case]) -> dict[str, list[str]]:
    return {
        case.film.where: [case.scores.decision, *(finding.decision for finding in case.scores.findings.values())]
        for case in cases
    }


def _figures(release: Release, screening: Screening) -> dict[str, float]:
    found = {}
    for condition, each in predictions_of(release, screening).items():
        if auc := each.auc(each.probability, each.positive, ~each.positive):
            found[f"AUC for {condition}"] = auc["value"]
    if dice := dice_figures(screening):
        found["Dice"] = dice["all"]["dice"]["value"]
    return found
