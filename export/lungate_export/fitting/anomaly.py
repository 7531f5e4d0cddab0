"""Fitting the anomaly score. No film of the target class has any part in it."""

from collections.abc import Sequence

import numpy as np
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.releases.anomaly import Anomaly, Gaussian
from lungate.releases.manifest import Models
from lungate_training.evaluation.cases import Case

_DIMENSIONS = 128


def fit_anomaly(models: Models, target: str, train: Sequence[Case], validation: Sequence[Case]) -> Anomaly:
    blind = [index for index, model in enumerate(models.classifiers) if not model.saw(target)]
    member = blind[0] if blind else 0
    cases = {label: [case for case in train if case.film.label == label] for label in models.randgans}
    if not (by_class := {label: _features(own, member) for label, own in cases.items() if len(own) >= 3}):
        raise LungateError(f"the anomaly score needs 3 training films of {' or '.join(cases)} that pass the gate")
    known = np.concatenate(list(by_class.values()))
    scale, dimensions = (
        known.std(0) + 1e-3 * known.std() + 1e-9,
        max(1, min(_DIMENSIONS, len(known) // 4, known.shape[1])),
    )
    projection = (PCA(dimensions, random_state=0).fit(known / scale).components_ / scale).T
    clouds = {label: _cloud(features @ projection) for label, features in by_class.items()}
    anomaly = Anomaly(member=member, projection=projection, clouds=clouds, weights=np.zeros(2), offset=0)

    # Scaled on held-out films, which lie further out than those that the clouds were fitted to.
    usual = [case for case in validation if case.film.label in models.randgans] or train
    parts = anomaly.parts(
        np.stack([case.randgan_scores for case in usual]), anomaly.distances(_features(usual, member))
    )
    # Features that learned the target are no test of novelty, so RANDGAN then scores alone.
    weights = np.array([1, 1] if blind else [1, 0]) / (parts.std(0) + 1e-9)
    weights /= (parts @ weights).std() + 1e-9
    return anomaly.model_copy(
        update={"weights": weights.astype(np.float32), "offset": -float((parts @ weights).mean())}
    )


def _features(cases: Sequence[Case], member: int) -> Array:
    return np.array([case.features[member] for case in cases], np.float64)


def _cloud(points: Array) -> Gaussian:
    covariance = LedoitWolf().fit(points).covariance_ + 1e-9 * np.eye(points.shape[1])
    return Gaussian(mean=points.mean(0), whitening=np.linalg.cholesky(np.linalg.inv(covariance)))
