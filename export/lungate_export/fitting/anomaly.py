"""Fitting the anomaly score. No film of the target class has any part in it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA

from lungate.arrays import Array
from lungate.pipeline.heads.anomaly import terms
from lungate.pipeline.networks import having
from lungate.releases.anomaly import AnomalyHead, FeatureDistance, Gaussian
from lungate.releases.model import ModelFile, Role, with_role
from lungate_training.data.films import Film
from lungate_training.evaluation.cases import Case

_DIMENSIONS = 128
_MOST_FILMS, _FEWEST_FILMS = 1000, 3  # of each known class
_USUAL = 0.99  # a film is unlike the training films when it lies further out than this share of them


def known_classes(models: Sequence[ModelFile]) -> list[str]:
    """Those that the anomaly models learned."""
    return [label for model in models for label in model.labels(Role.ANOMALY_SCORE)]


def known_films(models: Sequence[ModelFile], films: Sequence[Film]) -> list[Film]:
    """The training films whose features describe the known classes: adults', where there are any."""
    if not with_role(models, Role.FEATURES):
        return []
    chosen = []
    for label in known_classes(models):
        of_class = [film for film in films if film.split == "train" and film.label == label]
        adults = [film for film in of_class if not film.child]
        chosen += sorted(adults or of_class, key=lambda film: film.digest)[:_MOST_FILMS]
    return chosen


def fit_anomaly(
    models: Sequence[ModelFile], target: str | None, known: Sequence[Case], validation: Sequence[Case]
) -> AnomalyHead | None:
    """It is scaled on held-out films, which lie further out than the `known` ones that the Gaussians are fitted to."""
    classes = known_classes(models)
    if not classes or not validation:
        return None
    validation = [case for case in validation if not case.film.child] or validation
    with_features = with_role(models, Role.FEATURES)
    blind = [index for index, model in enumerate(with_features) if not (target and model.saw(target))]
    distance = _fit_distance(blind[0] if blind else 0, known, validation)

    usual = [case for case in validation if case.film.label in classes]
    usual = usual or [case for case in validation if case.film.label != target] or list(validation)
    parts = np.array([terms(distance, case.tensors) for case in usual])
    # Features that learned the target are no test of novelty, so the anomaly models then score alone.
    weights = np.array([1, 1 if distance and blind else 0]) / (parts.std(0) + 1e-9)
    weights /= (parts @ weights).std() + 1e-9
    # A model of opacity has learned to look past marks, so in its features a marked film is still a familiar one.
    of_opacity = [index for index, model in enumerate(with_features) if Role.EXTENT in model.roles]
    familiarity = _fit_distance(of_opacity[0], known, validation) if of_opacity else None
    return AnomalyHead(
        distance=distance, familiarity=familiarity, weights=weights, offset=-float((parts @ weights).mean())
    )


def _fit_distance(member: int, known: Sequence[Case], validation: Sequence[Case]) -> FeatureDistance | None:
    by_class = {}
    for label in dict.fromkeys(case.film.label for case in known):
        own = [case for case in known if case.film.label == label]
        if len(own) >= _FEWEST_FILMS:
            by_class[label] = _features(own, member)
    if not by_class:
        return None
    features = np.concatenate(list(by_class.values()))
    scale = features.std(0) + 1e-3 * features.std() + 1e-9
    dimensions = max(1, min(_DIMENSIONS, len(features) // 4, features.shape[1]))
    projection = (PCA(dimensions, random_state=0).fit(features / scale).components_ / scale).T
    # The known films are capped for each class, so only the held-out ones show how common each is.
    counts = Counter(case.film.label for case in validation)
    gaussians = {label: _gaussian(own @ projection, counts[label] + 1) for label, own in by_class.items()}
    distance = FeatureDistance(member=member, projection=projection, gaussians=gaussians, limit=0)
    nearest = distance.to_classes(_features(validation, member)).min(1)
    return distance.model_copy(update={"limit": float(np.quantile(nearest, _USUAL))})


def _features(cases: Sequence[Case], member: int) -> Array:
    return np.array([having(case.tensors, Role.FEATURES)[member].values for case in cases], np.float64)


def _gaussian(points: Array, share: float) -> Gaussian:
    covariance = LedoitWolf().fit(points).covariance_ + 1e-9 * np.eye(points.shape[1])
    return Gaussian(mean=points.mean(0), whitening=np.linalg.cholesky(np.linalg.inv(covariance)), share=share)
