"""The audit as one HTML file that needs nothing else."""

import base64
import io
from collections.abc import Sequence
from importlib.resources import files

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from lungate.results.wording import DISCLAIMER
from lungate_training.evaluation.audits import Audit
from lungate_training.evaluation.bootstrap import calibration_bins
from lungate_training.evaluation.conclusion import live_conclusion
from lungate_training.evaluation.figures import Figures, of_condition
from lungate_training.evaluation.live import live_tables
from lungate_training.evaluation.mistakes import Mistake
from lungate_training.evaluation.scores import LabelledScores
from lungate_training.evaluation.tables import tables, words


def report(audit: Audit, live: Sequence[Figures], mistakes: Sequence[Mistake]) -> str:
    figures, sections = audit.figures, []
    for condition, scores in audit.by_condition.items():
        own = of_condition(figures, condition)
        reliance = own["shortcuts"].get("lungs_blanked", {}).get("reliance")
        plots = {"curves": _curves(scores), "reliance": _reliance(reliance) if reliance else None}
        sections.append({"condition": condition, "figures": own, **plots})
    shown = [*tables(figures), *live_tables(live)]
    return _render(
        figures=figures, conclusion=figures["conclusion"], sections=sections, tables=shown, mistakes=mistakes
    )


def live_report(live: Sequence[Figures]) -> str:
    """With no films, there are only the live results."""
    shown = list(live_tables(live))
    return _render(figures=None, conclusion=live_conclusion(live), sections=[], tables=shown, mistakes=[])


def _render(**values: object) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "words": words,
        "thousands": "{:,}".format,
        "inline": lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}",
    }
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.render(**values, disclaimer=DISCLAIMER)


def _curves(scores: LabelledScores) -> dict[str, bytes]:
    """By title. Each is a picture of its own, so that a phone can show them one under another."""
    screened = scores.where(scores.screened)
    positive, probability, flagged = screened.positive, screened.probability, screened.flagged
    if positive.all() or not positive.any():
        return {}
    roc = _axes("ROC", "1 - specificity", "Sensitivity")
    roc.plot(*roc_curve(positive, probability)[:2])
    roc.plot(flagged[~positive].mean(), flagged[positive].mean(), "o", label="At the threshold")
    roc.plot([0, 1], [0, 1], ":", color="grey")
    roc.legend(loc="lower right")
    recall = _axes("Precision and recall", "Recall", "Precision")
    recall.step(*precision_recall_curve(positive, probability)[1::-1], where="post")
    recall.axhline(positive.mean(), color="grey", linestyle=":")
    plots = [roc, recall]
    if scores.are_probabilities:
        bins = calibration_bins(probability)
        bins = bins[:, bins.any(0)]
        sizes = bins.sum(0)
        calibration = _axes("Calibration (area shows films)", "Stated probability", "Share positive")
        calibration.scatter(probability @ bins / sizes, positive @ bins / sizes, 12 + 300 * sizes / sizes.sum())
        calibration.plot([0, 1], [0, 1], ":", color="grey")
        plots.append(calibration)
    return {axes.get_title(): _png(axes) for axes in plots}


def _axes(title: str, across: str, up: str) -> Axes:
    axes = Figure((3.7, 3.7), layout="constrained").subplots()
    axes.set(title=title, xlabel=across, ylabel=up, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return axes


def _reliance(reliance: list[list[float]]) -> bytes:
    axes = Figure((2.6, 2.6), layout="constrained").subplots()
    axes.imshow(reliance, cmap="magma")
    axes.set_axis_off()
    return _png(axes)


def _png(axes: Axes) -> bytes:
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(buffer := io.BytesIO(), format="png", dpi=160)
    return buffer.getvalue()
