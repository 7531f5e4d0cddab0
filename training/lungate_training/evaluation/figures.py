"""A release's figures on labelled films, as a tree that can be saved as JSON."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from lungate.arrays import Array
from lungate.releases.manifest import Release
from lungate_training.evaluation.anomaly import anomaly_figures
from lungate_training.evaluation.bootstrap import Bootstrap, estimate
from lungate_training.evaluation.cases import Screening
from lungate_training.evaluation.opacity import opacity_figures
from lungate_training.evaluation.predictions import Predictions, predictions_of
from lungate_training.evaluation.scores import LabelledScores

Figures = dict[str, Any]


def figures(release: Release, screening: Screening, by: Sequence[str] = ()) -> Figures:
    """The target's figures stand at the top, if the films have labels, and each finding's under `findings`."""
    predictions = predictions_of(release, screening, by=by)
    conditions = {name: condition_figures(each, each.calibration.prevalence) for name, each in predictions.items()}
    found: Figures = {
        "format": 1,
        "release": release.name,
        "target": release.target,
        "limits": release.limits,
        "films": len(screening.films),
        "patients": len({film.group for film in screening.films}),
        "not_screened_reasons": Counter(str(reason) for _, reason in screening.refused),
        "dice": dice_figures(screening),
        "findings": {name: each for name, each in conditions.items() if name != release.target},
    }
    if release.gives_extent:
        found["opacity"] = opacity_figures(screening)
    if release.target in predictions:
        found |= conditions[release.target] | _classes(predictions[release.target])
    return found


def of_condition(found: Figures, condition: str) -> Figures:
    return found["findings"].get(condition, found)


def detection(predictions: LabelledScores) -> Figures:
    positive, flagged, screened = predictions.positive, predictions.flagged, predictions.screened
    answers = {"flagged": flagged, "not_flagged": screened & ~flagged, "not_screened": ~screened}
    counts = {
        "films": len(predictions.films),
        "patients": len(np.unique(predictions.patient)),
        "positives": int(positive.sum()),
        "not_screened": int((~screened).sum()),
        "confusion": {
            truth: {name: int((rows & answer).sum()) for name, answer in answers.items()}
            for truth, rows in (("positive", positive), ("negative", ~positive))
        },
    }
    return counts | {name: estimate(draws) for name, draws in predictions.detection().items()}


def dice_figures(screening: Screening) -> Figures:
    """A film that the gate turned away has no mask, and scores 0."""
    films = screening.films
    drawn = np.array([film.mask is not None for film in films], bool)
    if not drawn.any():
        return {}
    dice = np.array([case.dice or 0 for case in screening.cases] + [0] * len(screening.refused))
    sources, bootstrap = np.array([film.source for film in films]), Bootstrap([film.group for film in films])
    groups = {str(source): drawn & (sources == source) for source in np.unique(sources[drawn])} | {"all": drawn}
    return {
        name: {"films": int(rows.sum()), "dice": estimate(bootstrap.mean(dice, rows))} for name, rows in groups.items()
    }


def condition_figures(scores: LabelledScores, prevalence: float | None) -> Figures:
    overall = detection(scores)

    def among(keep: Array) -> Figures:
        return overall if keep.all() else detection(scores.where(keep))

    return {
        "threshold": scores.threshold,
        "prevalence": prevalence,
        "all": overall,
        "adults": among(scores.is_adult),
        "by": {
            grouping: {str(value): among(column == value) for value in np.unique(column)}
            for grouping, column in scores.groups.items()
        },
    }


def flagged_by_label(scores: LabelledScores) -> Figures:
    """Among the adults."""
    adults = scores.where(scores.is_adult)
    return {str(label): adults.share(adults.flagged, adults.label == label) for label in np.unique(adults.label)}


def _classes(predictions: Predictions) -> Figures:
    adults = predictions.where(predictions.is_adult)
    return {
        "adults_flagged_by_label": flagged_by_label(predictions),
        "classes": _most_probable(predictions),
        "inside_sources": _inside_sources(predictions),
        "anomaly": anomaly_figures(adults),
    }


def _most_probable(predictions: Predictions) -> dict[str, Counter[str]]:
    """For each label, how often each class was the most probable."""
    table: dict[str, Counter[str]] = {label: Counter() for label in sorted(set(predictions.label.tolist()))}
    for case in predictions.screening.cases:
        probabilities = case.scores.probabilities
        table[case.film.label][max(probabilities, key=lambda name: probabilities[name])] += 1
    for film, _ in predictions.screening.refused:
        table[film.label]["not_screened"] += 1
    return table


def _inside_sources(predictions: Predictions) -> list[Figures]:
    """Each pair of classes that one source holds, by the served odds of one against the other."""
    assert predictions.release.heads.classes
    rows = []
    classes = sorted(predictions.release.heads.classes.names, key=lambda name: (name == "normal", name))
    for source in np.unique(predictions.source):
        own = predictions.where(predictions.source == source)
        views = ["any"]
        if len(set(own.view)) > 1:
            views += [view for view in ("AP", "PA") if view in own.view]
        for first, second in combinations([name for name in classes if name in own.label], 2):
            odds = _log_probability(own, first) - _log_probability(own, second)
            for view in views:
                seen = (own.view == view) | (view == "any")
                if auc := own.auc(odds, seen & (own.label == first), seen & (own.label == second)):
                    films = int((seen & np.isin(own.label, (first, second))).sum())
                    pair = {"source": str(source), "classes": [first, second], "view": view}
                    rows.append(pair | {"films": films, "auc": auc})
    return rows


def _log_probability(predictions: Predictions, name: str) -> Any:
    return np.log(predictions.column(lambda case: case.scores.probabilities[name]) + 1e-300)
