"""Labelled films with what the serving pipeline made of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.image import DETAIL, SIZE
from lungate.machine import cores
from lungate.parallel import in_order
from lungate.pipeline.heat_maps import opacity_map
from lungate.pipeline.lungs import MASK_STYLES, Lungs, clean_mask
from lungate.pipeline.networks import Networks, Tensor
from lungate.pipeline.overlays import over_whole
from lungate.pipeline.screening import Pipeline, needs_detail
from lungate.progress import track
from lungate.results.film import Request
from lungate.results.reasons import Reason, Refusal
from lungate.results.scores import Scores
from lungate_training.data.films import Film
from lungate_training.data.joining import is_incidental

GRID = 16


@dataclass(frozen=True)
class Case:
    """A screened film. It keeps only what is small, so that a large data set fits in memory."""

    film: Film
    tensors: list[Tensor]  # without the maps
    lung_area: float
    dice: float | None  # against its drawn mask, in that mask's style
    peak_in_box: bool | None  # whether the opacity map is highest inside one of its boxes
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
    incidental: list[Film] = field(default_factory=list)  # refused too, but in no figure: see `is_incidental`

    @property
    def reasons(self) -> dict[str, str]:
        """Why a film has no score, by its `where`."""
        return {film.where: str(reason) for film, reason in self.refused}

    @property
    def films(self) -> list[Film]:
        return [case.film for case in self.cases] + [film for film, _ in self.refused]

    def only(self, films: Sequence[Film]) -> Screening:
        kept = {film.where for film in films}
        cases = [case for case in self.cases if case.film.where in kept]
        return Screening(cases, [pair for pair in self.refused if pair[0].where in kept])


def screen_films(films: Sequence[Film], using: Pipeline | Networks) -> Screening:
    """With bare networks, whose release is yet to be fitted, the cases have no scores."""
    networks = using.networks if isinstance(using, Pipeline) else using

    def one(film: Film) -> Case | Reason:
        if film.refusal:
            return film.refusal.reason
        image = film.image(networks.image_sizes)
        try:
            lungs, tensors = networks.run(image)
            if needs_detail(lungs.notices()):
                image = film.decode([*networks.image_sizes, DETAIL])
                lungs, tensors = networks.run(image)
        except Refusal as refusal:
            return refusal.reason
        scores = None
        if isinstance(using, Pipeline):
            scores = using.answer(lungs, tensors, Request(b"", age=_age_to_give(film))).scores
        dice = dice_of(film, lungs) if film.mask else None
        vectors = [tensor for tensor in tensors if tensor.values.ndim == 1]
        peak_in_box = _peak_in_box(film, lungs, tensors) if film.opacity.boxes else None
        return Case(film, vectors, float(lungs.mask.mean()), dice, peak_in_box, _outside(lungs), scores)

    answers = list(track(in_order(one, films, cores()), "Screening", len(films)))
    scored_studies = {found.film.study for found in answers if isinstance(found, Case)}
    screening = Screening([], [])
    for film, found in zip(films, answers, strict=True):
        if isinstance(found, Case):
            screening.cases.append(found)
        elif is_incidental(film, found, scored_studies):
            screening.incidental.append(film)
        else:
            screening.refused.append((film, found))
    return screening


def _age_to_give(film: Film) -> float | None:
    """A manifest may say `child` with no age, and that must count as a child's age would."""
    if film.age is None and film.child:
        return 0
    return film.age


def dice_of(film: Film, lungs: Lungs) -> float:
    drawn = film.whole_mask()
    mask = clean_mask(lungs.mask_logits[MASK_STYLES.index(film.mask_style)])
    found = over_whole(lungs.image, lungs.pose, mask, (drawn.shape[0], drawn.shape[1])) > 0.5
    return float(2 * (found & drawn).sum() / max(1, found.sum() + drawn.sum()))


def _peak_in_box(film: Film, lungs: Lungs, tensors: Sequence[Tensor]) -> bool | None:
    heat = opacity_map(lungs, tensors)
    if heat is None:
        return None
    boxes = lungs.pose.placement.undo(film.opacity.draw_boxes(lungs.image))
    return bool(boxes.flat[heat.argmax()] > 0.5)


def _outside(lungs: Lungs) -> Array:
    keep = cv2.dilate(lungs.mask, np.ones((13, 13), np.uint8)) < 0.1
    detail = np.abs(lungs.pixels - cv2.blur(lungs.pixels, (5, 5)))
    cells = (np.stack([lungs.pixels, detail]) * keep).reshape(2, GRID, SIZE // GRID, GRID, SIZE // GRID)
    return np.stack([cells[0].mean((1, 3)), cells[1].max((1, 3))])
