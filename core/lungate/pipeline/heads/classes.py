"""Class probabilities, and the decision about the target class."""

from collections.abc import Sequence

import numpy as np

from lungate.arrays import Array
from lungate.pipeline.heads import Answer
from lungate.pipeline.heads.findings import finding_logits
from lungate.pipeline.networks import Tensor, having
from lungate.releases.calibration import logit
from lungate.releases.fusion import ClassHead, align
from lungate.releases.manifest import Release
from lungate.releases.model import Role
from lungate.results.extent import OPACITY
from lungate.results.notices import NoticeCode
from lungate.results.scores import Decision, Member
from lungate.results.wording import notice

ROLES = (Role.CLASS_LOGITS,)


def answer(release: Release, tensors: Sequence[Tensor]) -> Answer:
    head = release.heads.classes
    if head is None:
        return Answer()
    logits = member_logits(tensors, head.names, head.target)
    opacity = opacity_logit(tensors)
    probabilities = _probabilities(head, head.probability(logits, opacity), head.fusion.together(logits))
    alone = head.probability_alone(logits, opacity)
    threshold = head.calibration.threshold

    members = []
    for tensor, probability in zip(having(tensors, Role.CLASS_LOGITS), alone.tolist(), strict=True):
        own_logits = dict(sorted(zip(tensor.labels, tensor.values.tolist(), strict=True)))
        members.append(Member(tensor.model.name, probability, own_logits))
    fields = {
        "target": head.target,
        "threshold": threshold,
        "prevalence": head.calibration.prevalence,
        "decision": Decision.SUSPECTED if probabilities[head.target] >= threshold else Decision.NOT_SUSPECTED,
        "probabilities": probabilities,
        "members": tuple(members),
    }
    votes = alone[head.deciding]
    if len(votes) > 1 and votes.min() < threshold <= votes.max() and np.ptp(logit(votes)) > head.disagreement:
        return Answer(fields, [notice(NoticeCode.CLASSIFIERS_DISAGREE)])
    return Answer(fields)


def member_logits(tensors: Sequence[Tensor], classes: Sequence[str], target: str) -> Array:
    """Member x class."""
    members = having(tensors, Role.CLASS_LOGITS)
    return np.array([align(member.values, member.labels, classes, target) for member in members], np.float64)


def opacity_logit(tensors: Sequence[Tensor]) -> Array:
    """It is 0 for a release without that finding."""
    return np.array(finding_logits(tensors).get(OPACITY, 0))


def _probabilities(head: ClassHead, target: Array, fused: Array) -> dict[str, float]:
    """The target's is calibrated. The other classes share what it leaves, in their own proportions."""
    others = fused.copy()
    others[head.target_index] = -np.inf
    probabilities = (1 - target) * np.exp(others - np.logaddexp.reduce(others))
    probabilities[head.target_index] = target
    return dict(zip(head.names, probabilities.tolist(), strict=True))
