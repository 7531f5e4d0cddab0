"""Refitting a release to one site. The networks stay as they are."""

from collections.abc import Mapping, Sequence

from lungate.errors import LungateError
from lungate.pipeline.screening import Pipeline
from lungate.releases.manifest import ENOUGH_PATIENTS, Release, SiteFitted
from lungate_export.fitting.assembly import Draft, assemble
from lungate_export.fitting.goal import SAMPLE, Goal, choose_prevalences, choose_sensitivities
from lungate_training.data.films import Film
from lungate_training.evaluation.cases import screen_films
from lungate_training.evaluation.labels import truth
from lungate_training.evaluation.selection import Selection, leave_out

Prevalences = Mapping[str, float | None]


def goal_of(release: Release, sensitivity: float | None = None, prevalences: Prevalences | None = None) -> Goal:
    """The goal that a release was fitted for, but for what is now asked."""
    classes = release.heads.classes
    conditions = [*release.calibrations, *release.heads.findings]
    return Goal(
        classes=classes.names if classes else (),
        target=release.target,
        lookalike=classes.lookalike if classes else "",
        findings=tuple(release.heads.findings),
        sensitivities=choose_sensitivities(conditions, sensitivity, release),
        prevalences=choose_prevalences(prevalences or {}, release),
        opacity=classes.given_opacity.opacity if classes and classes.given_opacity else None,
    )


def calibration_films(release: Release, films: Sequence[Film], *, all_new: bool) -> Selection:
    """A network is too sure of its own training films, so a fit to those would be wrong for every other."""
    learned = [model.fingerprints for model in release.models]
    if None in learned and not all_new:
        why = f"{release.name} does not record its training films: if none is among these, use --all-new"
        return leave_out(films, learned, ["validation"], f"the validation split alone ({why})")
    return leave_out(films, learned, ["train", "validation"], "the films outside the test split")


def recalibrate(
    pipeline: Pipeline, name: str, films: Sequence[Film], sensitivity: float | None, prevalences: Prevalences
) -> tuple[Release, list[str]]:
    """The new release, and the conditions that these films were enough to refit."""
    base = pipeline.release
    goal = goal_of(base, sensitivity, prevalences)
    labelled = [each for each in goal.conditions if any(truth(film, each, goal.target) is not None for film in films)]
    draft = Draft(name, base.models, base.heads.anomaly, base, unchanged=list(base.calibrations))
    screening = screen_films(films, pipeline.networks)
    fitted = assemble(draft, screening, goal, labelled or goal.conditions, least=ENOUGH_PATIENTS)
    changes = {key: getattr(fitted, key) for key in ("limits", "quality", "ages", "heads", "reference", "fingerprints")}
    site_fitted: list[SiteFitted] = ["calibration", "reference"]
    if prevalences:
        site_fitted.append("prevalence")
    release = base.derived(name, *site_fitted, quality_from="", **changes)
    refitted = [each for each, now in release.calibrations.items() if now is not base.calibrations.get(each)]
    return moved_to(release, prevalences), refitted  # a condition that kept its fit takes a stated prevalence too


def at_prevalences(base: Release, name: str, prevalences: Prevalences) -> Release:
    """Probabilities and thresholds move together, so no decision changes."""
    for condition, share in prevalences.items():
        if share is None:
            raise LungateError(f"--prevalence {SAMPLE} needs the films of --data")
        if condition not in base.calibrations:
            raise LungateError(f"{condition} is not calibrated in {base.name}, so it needs the films of --data")
    return moved_to(base.derived(name, "prevalence"), prevalences)


def moved_to(release: Release, prevalences: Prevalences) -> Release:
    """The same release, with each calibrated condition at the prevalence that is stated for it."""
    classes, findings, reference = release.heads.classes, dict(release.heads.findings), release.reference
    for condition, share in prevalences.items():
        before = release.calibrations.get(condition)
        if before is None or share is None or share == before.prevalence:
            continue
        if classes and condition == classes.target:
            classes = classes.model_copy(update={"calibration": before.at_prevalence(share)})
            if reference.probability is not None:
                percentiles = before.move(reference.probability.astype(float), share)
                reference = reference.model_copy(update={"probability": percentiles})
        else:
            findings[condition] = before.at_prevalence(share)
    heads = release.heads.model_copy(update={"classes": classes, "findings": findings})
    return release.model_copy(update={"heads": heads, "reference": reference})
