"""Figures on sources that the classifiers never learned from, beside a control that cannot see the lungs."""

from collections.abc import Sequence

import numpy as np

from lungate.errors import LungateError
from lungate.pipeline.screening import Pipeline
from lungate_training.data.films import Film, patient_hash
from lungate_training.evaluation.cases import screen_films
from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.predictions import Predictions
from lungate_training.evaluation.shortcuts import blanked_model, outside

HALVES = ("choose", "report")


def half_of(films: Sequence[Film], sources: Sequence[str], target: str, half: str) -> list[Film]:
    """The target's and the normal films of half the patients. The "choose" half holds no test patient."""
    theirs = [film for film in films if film.source in sources and film.label in (target, "normal")]
    return [film for film in theirs if HALVES[patient_hash(film.group) >= 0.5] == half]


def unseen(pipeline: Pipeline, films: Sequence[Film], sources: Sequence[str], half: str) -> Figures:
    """The target against normal films."""
    release = pipeline.release
    if missing := set(sources) - {film.source for film in films}:
        raise LungateError(f"the data has no source called {', '.join(sorted(missing))}")
    if seen := set(sources) & {
        *release.calibration.films,
        *(s for model in release.models.classifiers for s in model.films),
    }:
        raise LungateError(
            f"{release.name} was trained or calibrated on {', '.join(sorted(seen))}, so it is not unseen"
        )
    theirs = half_of(films, sources, release.target, half)
    sheet = Predictions(release, screen_films(theirs, pipeline.runner, release))
    positive, frontal = sheet.positive, sheet.positive & (sheet.view == "PA")
    if positive.all() or not positive.any():
        raise LungateError(f"those sources need both {release.target} and normal films")

    # It learns from every film that it may: from a sample, its AUC would move by 0.08 with the draw.
    others = [film for film in films if film.source not in sources and film.split == "train" and not film.child]
    lessons = screen_films(others, pipeline.runner, release.models).cases
    labels = [case.film.label == release.target for case in lessons]
    control = np.zeros(len(positive))
    if controlled := len(set(labels)) == 2:
        model = blanked_model().fit(outside(lessons), labels)
        control[sheet.screened] = model.predict_proba(outside(sheet.screening.cases))[:, 1]
    return {
        "sources": list(sources),
        "half": half,
        "positives": int(positive.sum()),
        "positives_pa": int(frontal.sum()),
        "normals": int((~positive).sum()),
        "not_screened": int((~sheet.screened).sum()),
        "auc": sheet.auc(sheet.probability, positive, ~positive),
        "auc_pa": sheet.auc(sheet.probability, frontal, ~positive),
        "positives_flagged": sheet.share(sheet.flagged, positive),
        "normals_flagged": sheet.share(sheet.flagged, ~positive),
        "indeterminate": sheet.share(sheet.indeterminate, sheet.screened),
        "anomaly_auc": sheet.auc(sheet.column(lambda case: case.scores.anomaly_score), positive, ~positive),
        "lungs_blanked_auc": sheet.auc(control, positive, ~positive) if controlled else None,
        "lungs_blanked_auc_pa": sheet.auc(control, frontal, ~positive) if controlled else None,
    }
