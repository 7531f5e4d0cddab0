"""What a model of opacity learns from: augmented lungs, with whatever is known of each side."""

from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
from numpy.random import Generator

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.imaging.image import SIZE
from lungate.pipeline.lungs import CROP, crop_lungs
from lungate.pipeline.preprocess import normalise
from lungate.results.extent import OPACITY
from lungate_training.data import augment, marks
from lungate_training.data.contrasts import contrasting_sources, log_priors
from lungate_training.data.films import Film
from lungate_training.data.inputs import ModelInputs
from lungate_training.data.sampling import Batch, Sampler, balanced, stack
from lungate_training.data.training_set import TrainingSet
from lungate_training.models.opacity.config import OpacityConfig

_HALVES = np.s_[..., : CROP // 2], np.s_[..., CROP // 2 :]
_UNKNOWN = np.zeros(2, bool)  # a label that is neither true nor false
_MAP_SIZE = 20, 20  # of the drawings in a batch
_TILTED_SHARE = 0.2  # of the films; the others are turned no more than a patient is
_GLARE_SHARE = 0.12
_MOST_PRIOR = 4  # the largest offset of a logit. A source whose films are all alike would have an endless one
# How often each kind of film is drawn, against those with an extent for each lung.
_SHARE_WITH_FINDING, _SHARE_WITH_CAUSE, _SHARE_FOR_TEACHERS = 0.9, 0.25, 0.7


@dataclass(frozen=True)
class Example:
    """A crop with its labels. Each array's last axis runs from the picture's left to its right."""

    pixels: Array
    lungs: Array
    opaque: Array  # 1 where a box covers the lungs
    mapped: Array  # 1 where `opaque` is known
    extent: Array  # of each lung, if the film is scored. The patient's right lung is on the picture's left

    def warped(self, matrix: Array) -> Self:
        """A map that mirrors the picture also swaps the lungs' extents."""
        order = [1, 0] if np.linalg.det(matrix[:, :2]) < 0 else [0, 1]
        pixels = augment.warp(self.pixels, matrix, None)
        lungs, opaque, mapped = (augment.warp(drawing, matrix) for drawing in (self.lungs, self.opaque, self.mapped))
        return type(self)(pixels, lungs, opaque, mapped, self.extent[order])

    def with_right_half_of(self, other: Self) -> Self:
        """Most patients' lungs are alike, so a model would otherwise judge each partly by the other."""
        halves = {}
        for name, ours in vars(self).items():
            middle = ours.shape[-1] // 2
            halves[name] = np.concatenate([ours[..., :middle], getattr(other, name)[..., middle:]], -1)
        return type(self)(**halves)

    def blended_with(self, other: Self, share: float) -> Self:
        """Mixup, which gives the faint opacities that lie near a threshold. Only a teacher can label the blend."""
        pixels = (1 - share) * self.pixels + share * other.pixels
        return replace(self, pixels=pixels, mapped=np.zeros_like(self.mapped))


class OpacitySampler(Sampler):
    @staticmethod
    def select(config: OpacityConfig, data: TrainingSet) -> TrainingSet:
        needs = {
            f"a {OPACITY} of 1": any(film.findings.get(OPACITY) is True for film in data.films),
            f"a {OPACITY} of 0": any(film.findings.get(OPACITY) is False for film in data.films),
        }
        if not data.fine_tunes:  # a trained model keeps much of what a site has no labels for
            needs["a right_extent and a left_extent"] = any(film.opacity.has_sides for film in data.films)
            needs["opacity_boxes"] = any(film.opacity.boxes for film in data.films)
        if missing := [need for need, met in needs.items() if not met]:
            raise LungateError(f"no training film has {', or '.join(missing)}, which a model of opacity needs")
        if data.has_teachers:
            return data
        causes = _sources_with_both_causes(config, data)
        return data.keep(
            lambda film: _is_labelled(film) or (film.source in causes and film.label in config.causes),
            otherwise="nothing is known of its opacity that can be learned",
        )

    def __init__(self, config: OpacityConfig, data: TrainingSet) -> None:
        self.config, self.films, self.epoch_size = config, data.films, len(data.films)
        self.has_teachers = data.has_teachers
        self.inputs = ModelInputs(self.films, config.input, data.segmenter)
        self.boxes = {
            at: self.inputs.crop_drawing(at, film.opacity.draw_boxes)
            for at, film in enumerate(self.films)
            if film.opacity.boxes
        }
        self.sources = np.array([film.source for film in self.films])
        self.scored = np.array([film.opacity.has_sides for film in self.films])
        # Film x 2. Both are false where the answer is unknown.
        self.findings = np.array(
            [[film.findings.get(OPACITY) is truth for truth in (False, True)] for film in self.films]
        )
        self.causes = np.array([[film.label == name for name in reversed(config.causes)] for film in self.films])
        self.causes[~np.isin(self.sources, list(_sources_with_both_causes(config, data)))] = False
        self.chances = self._chances()
        self.finding_priors, self.cause_priors = self._priors(self.findings), self._priors(self.causes)

    def _chances(self) -> Array:
        """Mild films are rare among the scored ones, and opacity is rare among the rest. Both are drawn more often."""
        labelled, with_cause = np.array([_is_labelled(film) for film in self.films]), self.causes.any(1)
        totals = np.array([round(film.opacity.total or 0) for film in self.films])
        kinds = np.array([f"{film.label} {film.findings.get(OPACITY)}" for film in self.films])
        chances = np.zeros(len(self.films))
        for chosen, share, groups, power in (
            (self.scored, 1, totals, 0.5),
            (labelled & ~self.scored, _SHARE_WITH_FINDING, kinds, 0),
            (with_cause, _SHARE_WITH_CAUSE, self.sources, 1),
            (~labelled & ~with_cause, _SHARE_FOR_TEACHERS, self.sources, 0.4),
        ):
            chances[chosen] += share * balanced(groups[chosen].tolist(), power)
        return chances / chances.sum()

    def _priors(self, answers: Array) -> Array:
        """A source's look must not come to mean disease: see data/contrasts.py."""
        priors = log_priors(self.films, len(self.films) * self.chances[:, None] * (answers + 1e-6))
        return (priors[:, 1] - priors[:, 0]).clip(-_MOST_PRIOR, _MOST_PRIOR)

    def batch(self, rng: Generator, count: int) -> Batch:
        return stack([self._sample(rng, pick) for pick in rng.choice(len(self.films), count, p=self.chances).tolist()])

    def _sample(self, rng: Generator, pick: int) -> dict[str, Any]:
        example, finding, cause = self._example(pick), self.findings[pick], self.causes[pick]
        scored, tilted = bool(self.scored[pick]), None
        if rng.random() < _TILTED_SHARE:
            tilted = self._tilted_crop(rng, pick)
        elif self.has_teachers and rng.random() < self.config.blend:
            other = self._example(rng.choice(len(self.films), p=self.chances))
            example = example.blended_with(other, rng.uniform(0, 0.5))
            finding, cause, scored = _UNKNOWN, _UNKNOWN, False
        elif scored and rng.random() < self.config.swap:
            other = self._example(self._another_scored(rng, pick))
            example, finding, cause = example.with_right_half_of(other), _UNKNOWN, _UNKNOWN
        matrix = augment.placement(rng, CROP, degrees=6, zoom=(0.94, 1.08), shift=0.03)
        example = example.warped(matrix)
        pixels = example.pixels if tilted is None else augment.warp(tilted, matrix, None)
        pixels = marks.deface(rng, pixels, self.config.marks)
        if self.has_teachers and rng.random() < _GLARE_SHARE:  # the gate names strong glare, and may miss this
            pixels = pixels + rng.uniform(0.4, 0.9) * marks.glare(rng, CROP) * (1 - pixels).clip(0)
        pixels = augment.retone(rng, pixels, rng.uniform(0.3, 1.1))
        sample = {
            "image": normalise(self.config.input, pixels),
            "finding": np.array([finding[1], finding.any(), self.finding_priors[pick]], np.float32),
            "cause": np.array([cause[1], cause.any(), self.cause_priors[pick]], np.float32),
            "scored": np.float32(scored),
            "extent": example.extent,
            "in_place": np.float32(tilted is None),  # the drawings are of the film before any tilt
        }
        for name in ("lungs", "opaque", "mapped"):
            sample[name] = cv2.resize(getattr(example, name), _MAP_SIZE, interpolation=cv2.INTER_AREA)[None]
        if self.has_teachers:
            sample["clean"] = normalise(self.config.input, example.pixels)
        return sample

    def _tilted_crop(self, rng: Generator, pick: int) -> Array | None:
        """What serving would cut from a tilted copy of the film. There is none if its lungs are in doubt."""
        pose, lungs = self.inputs.sure_lungs(pick)
        if not lungs.any():
            return None
        matrix = augment.affine(SIZE, rng.uniform(-1, 1) * self.config.tilt, np.full(2, rng.uniform(0.7, 1.05)))
        corners = [0.0, None, 1.0][rng.choice(3, p=[0.6, 0.25, 0.15])]
        picture = augment.warp(pose.undo(self.films[pick].image().pixels), matrix, corners)
        return crop_lungs(picture, augment.warp(lungs, matrix)).pixels

    def _another_scored(self, rng: Generator, pick: int) -> int:
        alike = np.flatnonzero(self.scored)
        alike = alike[self.sources[alike] == self.sources[pick]]
        return int(rng.choice(alike, p=self.chances[alike] / self.chances[alike].sum()))

    def _example(self, pick: int) -> Example:
        film = self.films[pick]
        pixels, lungs = self.inputs.pixels(pick)
        assert lungs is not None
        opaque, mapped = lungs * self.boxes.get(pick, 0), np.zeros_like(lungs)
        if film.opacity.boxes or film.findings.get(OPACITY) is False:
            mapped[:] = 1
        extent = np.array([film.opacity.right or 0, film.opacity.left or 0], np.float32)
        for half, score in zip(_HALVES, (film.opacity.right, film.opacity.left), strict=True):
            if score == 0:  # a clear lung needs no boxes
                mapped[half] = 1
        return Example(pixels, lungs, opaque, mapped, extent)


def _is_labelled(film: Film) -> bool:
    return OPACITY in film.findings or film.opacity.has_sides or bool(film.opacity.boxes)


def _sources_with_both_causes(config: OpacityConfig, data: TrainingSet) -> set[str]:
    return contrasting_sources([film for film in data.films if film.label in config.causes])
