"""From the networks' outputs to the scores and the decision."""

import numpy as np

from lungate.pipeline.evidence import Evidence
from lungate.releases.fusion import logit
from lungate.releases.manifest import Release
from lungate.results.notices import Notice, NoticeCode
from lungate.results.scores import Decision, Member, Scores
from lungate.results.wording import notice


def score(release: Release, evidence: Evidence) -> tuple[Scores, list[Notice]]:
    """The scores, and the doubts about them."""
    models, calibration, target = release.models, release.calibration, release.target_index
    probabilities = calibration.probabilities(release.fusion.together(evidence.logits), target)
    alone = calibration.probability(release.fusion.alone(evidence.logits), target)
    distances = release.anomaly.distances(evidence.features[release.anomaly.member])
    anomaly = float(release.anomaly.score(evidence.randgan_scores, distances))

    doubts = []
    if alone.min() < calibration.threshold <= alone.max() and np.ptp(logit(alone)) > release.doubts.disagreement:
        doubts.append(notice(NoticeCode.CLASSIFIERS_DISAGREE))
    if distances.min() > release.doubts.distance:
        doubts.append(notice(NoticeCode.UNLIKE_TRAINING_FILMS))
    leaning = Decision.SUSPECTED if probabilities[target] >= calibration.threshold else Decision.NOT_SUSPECTED

    scores = Scores(
        target=release.target,
        threshold=calibration.threshold,
        prevalence=calibration.prevalence,
        decision=leaning,
        probabilities=dict(zip(models.classes, probabilities.tolist(), strict=True)),
        members=tuple(
            Member(model.name, float(probability), dict(zip(models.classes, logits.tolist(), strict=True)))
            for model, probability, logits in zip(models.classifiers, alone, evidence.logits, strict=True)
        ),
        anomaly_score=anomaly,
        anomaly_percentile=float(np.interp(anomaly, release.reference.anomaly_in_range, np.arange(101))),
        anomaly_scores=dict(zip(models.randgans, evidence.randgan_scores.tolist(), strict=True)),
        limits=release.limits,
    )
    return scores, doubts
