"""The anomaly score, and the doubt about a film that is unlike any that the models learned from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lungate.arrays import Array
from lungate.pipeline.heads import Answer
from lungate.pipeline.networks import Tensor, having
from lungate.releases.anomaly import FeatureDistance
from lungate.releases.manifest import Release
from lungate.releases.model import Role
from lungate.results.notices import NoticeCode
from lungate.results.wording import notice

ROLES = (Role.ANOMALY_SCORE, Role.FEATURES)


def answer(release: Release, tensors: Sequence[Tensor]) -> Answer:
    head = release.heads.anomaly
    if head is None:
        return Answer()
    score = float(terms(head.distance, tensors) @ head.weights + head.offset)
    fields: dict[str, Any] = {
        "anomaly_score": score,
        "anomaly_scores": {each.labels[0]: float(each.values[0]) for each in having(tensors, Role.ANOMALY_SCORE)},
    }
    if release.reference.anomaly_in_range is not None:
        fields["anomaly_percentile"] = float(np.interp(score, release.reference.anomaly_in_range, np.arange(101)))
    familiarity = head.familiarity or head.distance
    if familiarity and familiarity.to_classes(_features(familiarity, tensors)).min() > familiarity.limit:
        return Answer(fields, [notice(NoticeCode.UNLIKE_TRAINING_FILMS)])
    return Answer(fields)


def terms(distance: FeatureDistance | None, tensors: Sequence[Tensor]) -> Array:
    """The two numbers that the score weighs: the sum of the models' own scores, and the mean log distance."""
    summed = np.concatenate([each.values for each in having(tensors, Role.ANOMALY_SCORE)]).sum()
    return np.array([summed, distance.mean_log(_features(distance, tensors)) if distance else 0])


def _features(distance: FeatureDistance, tensors: Sequence[Tensor]) -> Array:
    return having(tensors, Role.FEATURES)[distance.member].values
