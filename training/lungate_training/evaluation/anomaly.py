"""How well the anomaly score finds the target, as if that were a new disease."""

from typing import Any

import numpy as np
from scipy.stats import spearmanr

from lungate.pipeline.heads.anomaly import terms
from lungate.releases.model import Role
from lungate_training.evaluation.predictions import Predictions


def anomaly_figures(predictions: Predictions) -> dict[str, Any]:
    """The target against the classes that the anomaly models learned."""
    release, label, source = predictions.release, predictions.label, predictions.source
    head = release.heads.anomaly
    if head is None:
        return {}
    learned = [name for model in release.models for name in model.labels(Role.ANOMALY_SCORE)]
    positive, known, usual = predictions.positive, np.isin(label, learned), label == learned[0]
    served = predictions.column(lambda case: case.scores.anomaly_score)
    area = predictions.column(lambda case: case.lung_area)

    def term(index: int) -> Any:
        return predictions.column(lambda case: terms(head.distance, case.tensors)[index])

    scores = {"anomaly_score": served, "randgan": term(0), "feature_distance": term(1), "small_lungs_alone": -area}
    if head.distance is None:
        del scores["feature_distance"]
    fifths = np.searchsorted(np.quantile(area, [0.2, 0.4, 0.6, 0.8]), area) if len(area) else area
    correlation, screened = None, predictions.screened
    if screened.sum() > 2 and np.ptp(area[screened]) > 0:
        correlation = float(spearmanr(served[screened], area[screened])[0])
    return {
        "auc": {name: predictions.auc(values, positive, known) for name, values in scores.items()},
        "auc_against": {name: predictions.auc(served, positive, label == name) for name in learned},
        "auc_against_all_others": predictions.auc(served, positive, ~positive),
        "auc_at_like_lung_area": predictions.auc(served, positive, known, fifths),
        "correlation_with_lung_area": correlation,
        # If the score followed the source alone, this would be 0.5, and the next far from it.
        "auc_of_disease_inside_sources": predictions.auc(served, ~usual, usual, source),
        f"auc_of_source_among_{learned[0]}": {
            str(name): predictions.auc(served, usual & (source == name), usual & (source != name))
            for name in np.unique(source[usual])
        },
    }
