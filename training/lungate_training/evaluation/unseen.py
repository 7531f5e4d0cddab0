"""Figures on sources that the classifiers never learned from, beside a control that cannot see the lungs."""

from collections.abc import Sequence

import numpy as np

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.pipeline.screening import Pipeline
from lungate.releases.manifest import Release
from lungate_training.data.films import Film, patient_hash
from lungate_training.evaluation.cases import screen_films
from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.predictions import Predictions
from lungate_training.evaluation.selection import trained_on
from lungate_training.evaluation.shortcuts import blanked_model, outside

HALVES = ("choose", "report")


def half_of(films: Sequence[Film], sources: Sequence[str], target: str, half: str) -> list[Film]:
    """The target's and the normal films of half the patients. The "choose" half holds no test patient."""
    theirs = [film for film in films if film.source in sources and film.label in (target, "normal")]
    if half == "choose":
        return [film for film in theirs if patient_hash(film.group) < 0.5]
    return [film for film in theirs if patient_hash(film.group) >= 0.5]


def unseen(pipeline: Pipeline, films: Sequence[Film], sources: Sequence[str], half: str) -> Figures:
    """The target against normal films."""
    release, target = pipeline.release, pipeline.release.target
    if target is None:
        raise LungateError(f"--unseen measures a target class, and {release.name} has only findings")
    _check_unseen(release, films, sources)
    predictions = Predictions(release, screen_films(half_of(films, sources, target, half), pipeline), target)
    positive, positive_pa = predictions.positive, predictions.positive & (predictions.view == "PA")
    if positive.all() or not positive.any():
        raise LungateError(f"those sources need both {target} and normal films")
    anomaly = predictions.column(lambda case: case.scores.anomaly_score or 0)
    control = _lungs_blanked(pipeline, [film for film in films if film.source not in sources], predictions)
    return {
        "sources": list(sources),
        "half": half,
        "positives": int(positive.sum()),
        "positives_pa": int(positive_pa.sum()),
        "normals": int((~positive).sum()),
        "not_screened": int((~predictions.screened).sum()),
        "auc": predictions.auc(predictions.probability, positive, ~positive),
        "auc_pa": predictions.auc(predictions.probability, positive_pa, ~positive),
        "positives_flagged": predictions.share(predictions.flagged, positive),
        "normals_flagged": predictions.share(predictions.flagged, ~positive),
        "indeterminate": predictions.share(predictions.indeterminate, predictions.screened),
        "anomaly_auc": predictions.auc(anomaly, positive, ~positive) if release.heads.anomaly else None,
        "lungs_blanked_auc": None if control is None else predictions.auc(control, positive, ~positive),
        "lungs_blanked_auc_pa": None if control is None else predictions.auc(control, positive_pa, ~positive),
    }


def _check_unseen(release: Release, films: Sequence[Film], sources: Sequence[str]) -> None:
    if missing := set(sources) - {film.source for film in films}:
        raise LungateError(f"the data has no source called {', '.join(sorted(missing))}")
    classifiers = [model for model in release.models if model.is_classifier]
    counts = [each.films for each in release.calibrations.values()] + [model.films for model in classifiers]
    seen = {source for source in sources if any(source in count for count in counts)}
    learned = [release.fingerprints, *(model.fingerprints for model in classifiers)]
    seen |= {film.source for film in trained_on([film for film in films if film.source in sources], learned)}
    if seen:
        raise LungateError(
            f"{release.name} was trained or calibrated on {', '.join(sorted(seen))}, so it is not unseen. "
            "Train its classifiers, and any segmenter of your own, with --set without_sources"
        )


def _lungs_blanked(pipeline: Pipeline, others: Sequence[Film], predictions: Predictions) -> Array | None:
    """The control's scores. It learns from every film that it may: from a sample, its AUC would move by 0.08."""
    adults = [film for film in others if film.split == "train" and not film.child]
    cases = screen_films(adults, pipeline.networks).cases
    labels = [case.film.label == predictions.condition for case in cases]
    if len(set(labels)) < 2:
        return None
    scores = np.zeros(len(predictions.films))
    model = blanked_model().fit(outside(cases), labels)
    scores[predictions.screened] = model.predict_proba(outside(predictions.screening.cases))[:, 1]
    return scores
