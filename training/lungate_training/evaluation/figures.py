"""A release's figures on labelled films, as a tree that can be saved as JSON."""

from collections import Counter
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from lungate.releases.fusion import log_odds
from lungate_training.evaluation import statistics
from lungate_training.evaluation.predictions import Predictions

Figures = dict[str, Any]
GROUPINGS = ("source", "view", "sex", "age_group")


def figures(sheet: Predictions) -> Figures:
    release, adults = sheet.release, sheet.where(sheet.age_group != "child")
    columns = {name: getattr(sheet, name) for name in GROUPINGS}
    return {
        "format": 1,
        "release": release.name,
        "target": release.target,
        "threshold": release.calibration.threshold,
        "prevalence": release.calibration.prevalence,
        "limits": release.limits,
        "not_screened_reasons": Counter(str(reason) for _, reason in sheet.screening.refused),
        "all": detection(sheet),
        "adults": detection(adults),
        "by": {
            name: {str(value): detection(sheet.where(column == value)) for value in np.unique(column)}
            for name, column in columns.items()
        },
        "adults_flagged_by_label": {
            str(label): adults.share(adults.flagged, adults.label == label) for label in np.unique(adults.label)
        },
        "classes": _classes(sheet),
        "inside_sources": _inside_sources(sheet),
        "dice": _dice(sheet),
        "anomaly": _anomaly(adults),
    }


def detection(sheet: Predictions) -> Figures:
    """The target against the rest. A film that was not screened is a film that was not flagged."""
    positive, flagged, screened = sheet.positive, sheet.flagged, sheet.screened
    sensitivity, specificity = statistics.mean(flagged, positive), statistics.mean(~flagged, ~positive)
    precision = statistics.average_precision(sheet.probability, positive & screened, ~positive & screened)
    answers = {"flagged": flagged, "not_flagged": screened & ~flagged, "not_screened": ~screened}
    return {
        "films": len(sheet.films),
        "patients": len({film.group for film in sheet.films}),
        "positives": int(positive.sum()),
        "not_screened": int((~screened).sum()),
        "confusion": {
            truth: {name: int((rows & answer).sum()) for name, answer in answers.items()}
            for truth, rows in (("positive", positive), ("negative", ~positive))
        },
        "auc": sheet.auc(sheet.probability, positive, ~positive),
        "average_precision": sheet.estimate(precision),
        "sensitivity": sheet.estimate(sensitivity),
        "specificity": sheet.estimate(specificity),
        "balanced_accuracy": sheet.estimate(statistics.balanced_accuracy(positive, flagged)),
        "youden": sheet.estimate(lambda weights: sensitivity(weights) + specificity(weights) - 1),
        "calibration_error": sheet.estimate(statistics.calibration_error(sheet.probability, positive, screened)),
        "indeterminate": sheet.share(sheet.indeterminate, screened),
    }


def _classes(sheet: Predictions) -> dict[str, Counter[str]]:
    """For each label, how often each class was the most probable."""
    table: dict[str, Counter[str]] = {label: Counter() for label in sorted(set(sheet.label.tolist()))}
    for case in sheet.screening.cases:
        table[case.film.label][max(case.scores.probabilities, key=case.scores.probabilities.__getitem__)] += 1
    for film, _ in sheet.screening.refused:
        table[film.label]["not_screened"] += 1
    return table


def _inside_sources(sheet: Predictions) -> list[Figures]:
    """Each pair of classes that one source holds, by the served odds of one against the other."""
    rows, classes = [], sheet.release.models.classes
    for source in np.unique(sheet.source):
        own = sheet.where(sheet.source == source)
        present = [name for name in classes if name in own.label]
        for first, second in (
            (a, b) for a in present for b in present if a != b and (b == "normal" or "normal" != a < b)
        ):
            pair = [own.column(lambda case, name=name: case.scores.probabilities[name]) for name in (first, second)]  # type: ignore[misc]
            odds = log_odds(np.log(np.stack(pair, 1) + 1e-300), 0)
            for view in ("any", *sorted({"AP", "PA"} & set(own.view) if len(set(own.view)) > 1 else ())):
                seen = (own.view == view) | (view == "any")
                if found := own.auc(odds, seen & (own.label == first), seen & (own.label == second)):
                    films = int((seen & np.isin(own.label, (first, second))).sum())
                    rows.append(
                        {"source": str(source), "classes": [first, second], "view": view, "films": films, "auc": found}
                    )
    return rows


def _dice(sheet: Predictions) -> Figures:
    """A film that the gate turned away has no mask, and scores 0."""
    drawn = np.array([film.mask is not None for film in sheet.films], bool)
    dice = sheet.column(lambda case: case.dice or 0)
    groups = {str(source): drawn & (sheet.source == source) for source in np.unique(sheet.source[drawn])}
    groups |= {"all": drawn} if drawn.any() else {}
    return {name: {"films": int(rows.sum()), "dice": sheet.share(dice, rows)} for name, rows in groups.items()}


def _anomaly(sheet: Predictions) -> Figures:
    """The target as a new disease, against the classes that the GANs learned."""
    anomaly, learned = sheet.release.anomaly, list(sheet.release.models.randgans)
    positive, known = sheet.positive, np.isin(sheet.label, learned)
    served, area = sheet.column(lambda case: case.scores.anomaly_score), sheet.column(lambda case: case.lung_area)
    scores = {
        "anomaly_score": served,
        "randgan": sheet.column(lambda case: case.randgan_scores.sum()),
        "feature_distance": sheet.column(
            lambda case: anomaly.parts(case.randgan_scores, anomaly.distances(case.features[anomaly.member]))[1]
        ),
        "small_lungs_alone": -area,
    }
    fifths = np.searchsorted(np.quantile(area, [0.2, 0.4, 0.6, 0.8]), area) if len(area) else area
    usual = sheet.label == learned[0]
    varied = sheet.screened.sum() > 2 and np.ptp(area[sheet.screened]) > 0
    return {
        "auc": {name: sheet.auc(values, positive, known) for name, values in scores.items()},
        "auc_against": {label: sheet.auc(served, positive, sheet.label == label) for label in learned},
        "auc_against_all_others": sheet.auc(served, positive, ~positive),
        "auc_at_like_lung_area": sheet.auc(served, positive, known, fifths),
        "correlation_with_lung_area": float(spearmanr(served[sheet.screened], area[sheet.screened])[0])
        if varied
        else None,
        # If the score followed the source alone, this would be 0.5, and the next far from it.
        "auc_of_disease_inside_sources": sheet.auc(served, ~usual, usual, sheet.source),
        f"auc_of_source_among_{learned[0]}": {
            str(source): sheet.auc(served, usual & (sheet.source == source), usual & (sheet.source != source))
            for source in np.unique(sheet.source[usual])
        },
    }
