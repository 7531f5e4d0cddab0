"""What a release must say that it cannot do. Each limit stands until the release's own figures lift it."""

from lungate.pipeline.attributes import Attribute
from lungate.releases.manifest import ENOUGH_PATIENTS, LEAST_AUC, Release
from lungate.releases.model import Role
from lungate.results.wording import label


def limits(release: Release) -> tuple[str, ...]:
    found = []
    if classes := release.heads.classes:
        if classes.lookalike and not release.tells_target_apart:
            found.append(f"This release cannot tell {label(classes.target)} from other {label(classes.lookalike)}.")
        found.append(f"A film that is not flagged does not rule out {label(classes.target)}.")
    else:
        found.append("A finding that is not flagged is not ruled out.")
    if release.ages[0] > 0:
        found.append("It is for adults only.")
    if release.gives_extent and Attribute.MIRRORED not in release.segmenter.labels(Role.ATTRIBUTE_LOGITS):
        found.append("Right and left assume that the film is not mirrored, which the release cannot check.")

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
