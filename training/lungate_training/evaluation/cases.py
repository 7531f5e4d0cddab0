"""Labelled films with what the serving pipeline made of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.imaging.image import SIZE, GreyImage
from lungate.inference.backend import Runner
from lungate.machine import cores
from lungate.parallel import in_order
from lungate.pipeline.evidence import Evidence, observe
from lungate.pipeline.gate import Pose
from lungate.pipeline.lungs import MASK_STYLES, Lungs, clean_mask
from lungate.pipeline.overlays import over_whole
from lungate.pipeline.screening import Pipeline
from lungate.progress import track
from lungate.releases.manifest import Models, Release
from lungate.results.film import Request
from lungate.results.reasons import Reason, Refusal
from lungate.results.scores import Scores
from lungate_training.data.films import Film

GRID = 16


@dataclass(frozen=True)
class Case:
    """A screened film. It keeps only what is small, so that a large data set fits in memory."""

    film: Film
    logits: Array
    features: list[Array]
    randgan_scores: Array
    lung_area: float
    dice: float | None  # against its drawn mask, in that mask's style
    outside: Array  # 2 x GRID x GRID: brightness and sharpest detail, with the lungs blanked out
    _scores: Scores | None

    @property
    def scores(self) -> Scores:
        assert self._scores
        return self._scores


@dataclass(frozen=True)
class Screening:
    cases: list[Case]
    refused: list[tuple[Film, Reason]]

    @property
    def films(self) -> list[Film]:
        return [case.film for case in self.cases] + [film for film, _ in self.refused]

    def only(self, films: Sequence[Film]) -> "Screening":
        kept = {film.where for film in films}
        cases = [case for case in self.cases if case.film.where in kept]
        return Screening(cases, [pair for pair in self.refused if pair[0].where in kept])


def screen_films(films: Sequence[Film], runner: Runner, what: Release | Models) -> Screening:
    """Given bare models, whose release is yet to be fitted, the cases have no scores."""
    models = what.models if isinstance(what, Release) else what

    def one(film: Film) -> Case | tuple[Film, Reason]:
        if film.refusal:
            return film, film.refusal.reason
        picture = film.image(models.image_sizes)
        try:
            evidence = observe(runner, models, picture)
        except Refusal as refusal:
            return film, refusal.reason
        age = 0 if film.child and film.age is None else film.age
        if isinstance(what, Release):
            return _case(
                film, picture, evidence, Pipeline(what, runner).answer(picture, evidence, Request(b"", age=age)).scores
            )
        return _case(film, picture, evidence, None)

    cv2.setNumThreads(0)
    found = list(track(in_order(one, films, cores()), "Screening", len(films)))
    return Screening(
        [item for item in found if isinstance(item, Case)], [item for item in found if isinstance(item, tuple)]
    )


def negative_labels(target: str) -> set[str]:
    """For sites that know only that a film is not of the target class."""
    return {"negative", f"not_{target}", f"non_{target}", f"no_{target}"}


def check_labels(films: Sequence[Film], classes: Sequence[str], target: str) -> None:
    """A misspelt positive would otherwise count as a negative."""
    known = {*classes, *negative_labels(target)}
    if strangers := {film.label: film.where for film in reversed(films) if film.label not in known}:
        found = ", ".join(f"{label!r} (first on {where})" for label, where in sorted(strangers.items()))
        raise LungateError(f"the release does not know the label {found}. Use {', '.join(classes)} or negative.")


def _case(film: Film, picture: GreyImage, evidence: Evidence, scores: Scores | None) -> Case:
    lungs = evidence.lungs
    dice = dice_of(film, picture, lungs.pose, lungs.mask_logits) if film.mask else None
    area = float(lungs.mask.mean())
    return Case(film, evidence.logits, evidence.features, evidence.randgan_scores, area, dice, _outside(lungs), scores)


def dice_of(film: Film, picture: GreyImage, pose: Pose, mask_logits: Array) -> float:
    drawn = film.whole_mask()
    mask = clean_mask(mask_logits[MASK_STYLES.index(film.mask_style)])
    found = over_whole(picture, pose, mask, (drawn.shape[0], drawn.shape[1])) > 0.5
    return float(2 * (found & drawn).sum() / max(1, found.sum() + drawn.sum()))


def _outside(lungs: Lungs) -> Array:
    keep = cv2.dilate(lungs.mask, np.ones((13, 13), np.uint8)) < 0.1
    detail = np.abs(lungs.pixels - cv2.blur(lungs.pixels, (5, 5)))
    cells = (np.stack([lungs.pixels, detail]) * keep).reshape(2, GRID, SIZE // GRID, GRID, SIZE // GRID)
    return np.stack([cells[0].mean((1, 3)), cells[1].max((1, 3))])
