"""From the networks' outputs to the scores and the decision."""

import numpy as np

from lungate.pipeline.evidence import Evidence
from lungate.releases.fusion import logit
from lungate.releases.manifest import Release
from lungate.results.film import Decision, Member, Scores

OUT_OF_RANGE = "the patient's age is outside the release's range"


def score(release: Release, evidence: Evidence, age: float | None) -> Scores:
    models, calibration, target = release.models, release.calibration, release.target_index
    probabilities = calibration.probabilities(release.fusion.together(evidence.logits), target)
    alone = calibration.probability(release.fusion.alone(evidence.logits), target)
    distances = release.anomaly.distances(evidence.features[release.anomaly.member])
    anomaly = float(release.anomaly.score(evidence.randgan_scores, distances))

    doubts = []
    if alone.min() < calibration.threshold <= alone.max() and np.ptp(logit(alone)) > release.doubts.disagreement:
        doubts.append("the classifiers disagree")
    if distances.min() > release.doubts.distance:
        doubts.append("the film is unlike those that the models learned from")
    youngest, oldest = release.doubts.ages
    if age is not None and not youngest <= age <= oldest:
        doubts.append(f"{OUT_OF_RANGE} of {youngest:g} to {oldest:g} years")
    leaning = Decision.SUSPECTED if probabilities[target] >= calibration.threshold else Decision.NOT_SUSPECTED

    return Scores(
        target=release.target,
        threshold=calibration.threshold,
        prevalence=calibration.prevalence,
        decision=Decision.INDETERMINATE if doubts else leaning,
        doubts=tuple(doubts),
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
