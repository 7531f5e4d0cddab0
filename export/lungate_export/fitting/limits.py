"""What a release must say that it cannot do. Each limit stands until the release's own figures lift it."""

from lungate.releases.manifest import LEAST_AUC, Release
from lungate.results.wording import label

ENOUGH_PATIENTS = 20  # on either side. With fewer, one patient moves the threshold's sensitivity by over 5 points.


def limits(release: Release) -> tuple[str, ...]:
    found = []
    if classes := release.heads.classes:
        if classes.lookalike and not _tells_apart(release.quality_of(classes.target)):
            found.append(f"This release cannot tell {label(classes.target)} from other {label(classes.lookalike)}.")
        found.append(f"A film that is not flagged does not rule out {label(classes.target)}.")
    else:
        found.append("A finding that is not flagged is not ruled out.")
    if release.ages[0] > 0:
        found.append("It is for adults only.")

    weak, rough = [], []
    for condition in release.calibrations:
        quality = release.quality_of(condition)
        if quality.get("auc", 0) < LEAST_AUC:
            weak.append(label(condition))
        elif quality.get("patients_on_rarer_side", quality["positives"]) < ENOUGH_PATIENTS:
            rough.append(label(condition))
    uncalibrated = [label(name) for name, calibration in release.heads.findings.items() if calibration is None]
    if weak:
        found.append(f"It does little better than chance for {', '.join(weak)}.")
    if rough:
        found.append(f"It was calibrated on few patients with {', '.join(rough)}, so those probabilities are rough.")
    if uncalibrated:
        found.append(f"It decides nothing for {', '.join(uncalibrated)}, for want of patients to calibrate on.")
    return tuple(found)


def _tells_apart(quality: dict[str, float]) -> bool:
    return (
        quality.get("lookalike_patients_beside_positives", 0) >= ENOUGH_PATIENTS
        and quality.get("lookalike_auc_inside_sources_low", 0) >= 0.8
        and quality.get("lookalike_flagged", 1) <= 0.3
    )
