"""The audit as one HTML file that needs nothing else."""

import base64
import io
from dataclasses import replace
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from lungate.imaging.pool import Decoders
from lungate.imaging.sources import read_film
from lungate.pipeline.screening import Pipeline, screen
from lungate.results.film import PictureKind, Request
from lungate.results.wording import DISCLAIMER
from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.predictions import Predictions
from lungate_training.evaluation.statistics import calibration_bins
from lungate_training.evaluation.tables import tables, words


def report(figures: Figures, sheet: Predictions, mistakes: list[dict[str, Any]]) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "words": words,
        "inline": lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}",
    }
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    reliance = figures["shortcuts"]["lungs_blanked"].get("reliance")
    plots = {"curves": _curves(sheet), "reliance": reliance and _reliance(reliance)}
    return template.render(figures=figures, tables=tables(figures), mistakes=mistakes, notice=DISCLAIMER, **plots)


def worst_mistakes(pipeline: Pipeline, sheet: Predictions, count: int) -> list[dict[str, Any]]:
    """The lowest missed positives and the highest false alarms, `count` of each, drawn from their files."""
    order = [index for index in np.argsort(sheet.probability) if sheet.screened[index]]
    missed = [index for index in order if sheet.positive[index] and not sheet.flagged[index]]
    alarms = [index for index in reversed(order) if sheet.flagged[index] and not sheet.positive[index]]
    found, asking = [], Request(b"", pictures=(PictureKind.OVERLAY,))
    with Decoders(1) as decoders:
        for index in missed[:count] + alarms[:count]:
            film = sheet.films[index]
            result, _ = screen(
                replace(asking, image=read_film(film.path)), decoders, lambda _: pipeline, pipeline.image_sizes
            )
            if png := result.pictures.get(PictureKind.OVERLAY):
                found.append({"film": film, "probability": sheet.probability[index], "png": png})
    return found


def _curves(sheet: Predictions) -> bytes | None:
    positive, probability, flagged = (
        column[sheet.screened] for column in (sheet.positive, sheet.probability, sheet.flagged)
    )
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
    bins = (bins := calibration_bins(probability))[:, bins.any(0)]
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
