"""The misses and the false alarms that lie furthest from their thresholds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from lungate.pipeline.screening import Pipeline
from lungate.releases.calibration import logit
from lungate.results.film import PictureKind, Request
from lungate_training.data.films import Film
from lungate_training.data.row import Row
from lungate_training.evaluation.scores import LabelledScores


@dataclass(frozen=True)
class Mistake:
    film: Row
    condition: str
    is_miss: bool  # or else a false alarm
    score: float
    threshold: float
    margin: float  # from the threshold, in log-odds if the score is a probability
    png: bytes = b""


def worst_mistakes(by_condition: Mapping[str, LabelledScores], count: int) -> list[Mistake]:
    """`count` misses, and then as many false alarms."""
    found = []
    for condition, scores in by_condition.items():
        if scores.are_probabilities:
            margins = np.abs(logit(scores.probability) - logit(scores.threshold))
        else:
            margins = np.abs(scores.probability - scores.threshold)
        for at in np.flatnonzero(scores.screened & (scores.flagged != scores.positive)).tolist():
            is_miss = bool(scores.positive[at])
            found.append(
                Mistake(scores.films[at], condition, is_miss, scores.probability[at], scores.threshold, margins[at])
            )
    found.sort(key=lambda mistake: -mistake.margin)
    misses = [mistake for mistake in found if mistake.is_miss]
    false_alarms = [mistake for mistake in found if not mistake.is_miss]
    return misses[:count] + false_alarms[:count]


def with_overlay(mistake: Mistake, pipeline: Pipeline) -> Mistake:
    assert isinstance(mistake.film, Film)
    request = Request(b"", pictures=(PictureKind.OVERLAY,))
    result = pipeline.examine(mistake.film.image(pipeline.image_sizes), request)
    return replace(mistake, png=result.pictures[PictureKind.OVERLAY])
