"""The audit as one HTML file that needs nothing else."""

import base64
import io
from dataclasses import dataclass, replace
from importlib.resources import files

import jinja2
import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from lungate.pipeline.screening import Pipeline
from lungate.releases.calibration import logit
from lungate.results.film import PictureKind, Request
from lungate.results.wording import DISCLAIMER
from lungate_training.data.films import Film
from lungate_training.evaluation.bootstrap import calibration_bins
from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.live import live_tables
from lungate_training.evaluation.predictions import Predictions
from lungate_training.evaluation.tables import tables, words


@dataclass(frozen=True)
class Mistake:
    film: Film
    condition: str
    is_miss: bool  # or else a false alarm
    probability: float
    margin: float  # from the threshold, in log-odds
    png: bytes = b""


def report(figures: Figures, by_condition: dict[str, Predictions], mistakes: list[Mistake]) -> str:
    sections = []
    for condition, predictions in by_condition.items():
        own = figures["findings"].get(condition, figures)
        reliance = own["shortcuts"]["lungs_blanked"].get("reliance")
        plots = {"curves": _curves(predictions), "reliance": _reliance(reliance) if reliance else None}
        sections.append({"condition": condition, "figures": own, **plots})
    shown = [*tables(figures), *live_tables(figures.get("live", ()))]
    return _render(figures=figures, sections=sections, tables=shown, mistakes=mistakes)


def live_report(live: list[Figures]) -> str:
    """With no films, there are only the live results."""
    return _render(figures=None, sections=[], tables=list(live_tables(live)), mistakes=[])


def _render(**values: object) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "words": words,
        "inline": lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}",
    }
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.render(**values, disclaimer=DISCLAIMER)


def worst_mistakes(pipeline: Pipeline, by_condition: dict[str, Predictions], count: int) -> list[Mistake]:
    """The misses and the false alarms that lie furthest from their thresholds, `count` of each, with overlays."""
    found = []
    for condition, predictions in by_condition.items():
        margins = np.abs(logit(predictions.probability) - logit(predictions.calibration.threshold))
        for row in np.flatnonzero(predictions.screened & (predictions.flagged != predictions.positive)):
            is_miss = bool(predictions.positive[row])
            found.append(
                Mistake(predictions.films[row], condition, is_miss, predictions.probability[row], margins[row])
            )
    found.sort(key=lambda mistake: -mistake.margin)
    misses = [mistake for mistake in found if mistake.is_miss]
    false_alarms = [mistake for mistake in found if not mistake.is_miss]
    return [replace(each, png=_overlay(pipeline, each.film)) for each in misses[:count] + false_alarms[:count]]


def _overlay(pipeline: Pipeline, film: Film) -> bytes:
    result = pipeline.examine(film.image(pipeline.image_sizes), Request(b"", pictures=(PictureKind.OVERLAY,)))
    return result.pictures[PictureKind.OVERLAY]


def _curves(predictions: Predictions) -> bytes | None:
    screened = predictions.where(predictions.screened)
    positive, probability, flagged = screened.positive, screened.probability, screened.flagged
    if positive.all() or not positive.any():
        return None
    figure = Figure((11, 3.7), layout="constrained")
    roc, recall, calibration = figure.subplots(1, 3)
    roc.plot(*roc_curve(positive, probability)[:2])
    roc.plot(flagged[~positive].mean(), flagged[positive].mean(), "o", label="At the threshold")
    roc.set(title="ROC", xlabel="1 - specificity", ylabel="Sensitivity")
    roc.legend(loc="lower right")
    recall.step(*precision_recall_curve(positive, probability)[1::-1], where="post")
    recall.axhline(positive.mean(), color="grey", linestyle=":")
    recall.set(title="Precision and recall", xlabel="Recall", ylabel="Precision")
    bins = calibration_bins(probability)
    bins = bins[:, bins.any(0)]
    sizes = bins.sum(0)
    calibration.scatter(probability @ bins / sizes, positive @ bins / sizes, 12 + 300 * sizes / sizes.sum())
    calibration.set(title="Calibration (area shows films)", xlabel="Stated probability", ylabel="Share positive")
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], ":", color="grey")
    for axes in figure.axes:
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return _png(figure)


def _reliance(reliance: list[list[float]]) -> bytes:
    figure = Figure((2.6, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.imshow(reliance, cmap="magma")
    axes.set_axis_off()
    return _png(figure)


def _png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    return buffer.getvalue()
