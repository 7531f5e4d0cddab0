"""The extent of lung opacity, in each lung and in six zones."""

from collections.abc import Sequence

import numpy as np

from lungate.pipeline.heads import Answer
from lungate.pipeline.heads.findings import decide, finding_logits
from lungate.pipeline.networks import Tensor, having
from lungate.pipeline.opacity import located_extents, lung_map, opaque_region
from lungate.releases.manifest import Release
from lungate.releases.model import Role
from lungate.results.extent import FULL_LUNG, OPACITY, ZONES, Extent, Grade, grade_of
from lungate.results.notices import NoticeCode
from lungate.results.scores import FindingDecision
from lungate.results.wording import notice

ROLES = (Role.EXTENT, Role.OPACITY_MAP)
_LEAST = 0.5  # an extent under this would be a reader's 0


def answer(release: Release, tensors: Sequence[Tensor]) -> Answer:
    maps = having(tensors, Role.OPACITY_MAP)  # fitting keeps no maps, and needs no extent
    if not maps or not release.gives_extent:
        return Answer()
    right, left = lung_extents(release, tensors)
    if right or left:
        assert maps[0].lungs
        found = lung_map(maps[0].lungs, tensors)
        right, left = located_extents(found, right, left)
        total = round(right + left, 1)
        extent = Extent(right, left, total, grade_of(total), opaque_region(found, right, left).zones)
    else:
        extent = Extent(0.0, 0.0, 0.0, Grade.NONE, dict.fromkeys(ZONES, 0.0))
    fields = {"extent": extent, "opacity_leads": not release.tells_target_apart}
    calibration = release.calibrations[OPACITY]
    if calibration.is_borderline(calibration.probability(finding_logits(tensors)[OPACITY])):
        return Answer(fields, [notice(NoticeCode.BORDERLINE)])
    return Answer(fields)


def lung_extents(release: Release, tensors: Sequence[Tensor]) -> tuple[float, float]:
    """Right and left. They agree with the finding: if it is present, one lung at least has some."""
    finding = decide(release.calibrations[OPACITY], finding_logits(tensors)[OPACITY])
    if finding.decision is not FindingDecision.PRESENT:
        return 0.0, 0.0
    scores = np.mean([tensor.values for tensor in having(tensors, Role.EXTENT)], 0, np.float64)
    extents = np.where(scores < _LEAST, 0, np.minimum(scores, FULL_LUNG))
    if not extents.any():
        extents[scores.argmax()] = _LEAST
    right, left = extents.round(1).tolist()
    return right, left
