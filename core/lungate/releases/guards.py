"""Reasons not to let a release answer in the live one's place, as far as their manifests show."""

import math

from lungate.releases.manifest import LEAST_AUC, Release
from lungate.results.wording import label


def objections(live: Release | None, candidate: Release) -> list[str]:
    """Each as a clause about the candidate. `live` is None if there is none, or if it is damaged."""
    found = _too_weak(candidate)
    if live:
        found += unanswered(live, candidate) + _site_fit_lost(live, candidate)
    return found


def unanswered(live: Release, candidate: Release) -> list[str]:
    """Callers read `decision` and `findings`, and would not notice that they are now about something else."""
    found = []
    if candidate.target != live.target:
        ours, theirs = (label(release.target or "findings alone") for release in (candidate, live))
        found.append(f"it screens for {ours}, and {live.name} for {theirs}")
    if dropped := sorted(set(live.heads.findings) - set(candidate.heads.findings)):
        found.append(f"it does not report {', '.join(dropped)}, as {live.name} does")
    return found


def _too_weak(candidate: Release) -> list[str]:
    """The target must be good enough. With none, one finding must be, and the release's limits name the weak ones."""
    conditions = [candidate.target] if candidate.target else list(candidate.heads.findings)
    best = max(candidate.quality_of(condition).get("auc", 0) for condition in conditions)
    if best < LEAST_AUC:
        return [f"its own AUC is only {best:.2f}, and a release needs {LEAST_AUC}"]
    return []


def _site_fit_lost(live: Release, candidate: Release) -> list[str]:
    lost, found = set(live.site_fitted) - set(candidate.site_fitted), []
    if "calibration" in lost:
        found.append("this site's own calibration would be lost (see `lungate calibrate`)")
    if "prevalence" in lost:
        for condition, theirs in candidate.calibrations.items():
            ours = live.calibrations.get(condition)
            if ours and not math.isclose(ours.prevalence, theirs.prevalence):
                found.append(
                    f"this site's prevalence of {ours.prevalence:.3g} would be lost, for {theirs.prevalence:.3g} "
                    "(see `lungate calibrate --prevalence`)"
                )
    return found
