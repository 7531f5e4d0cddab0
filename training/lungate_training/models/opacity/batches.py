"""What a model of opacity learns from: augmented lungs, with whatever is known of each side."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.pipeline.lungs import CROP
from lungate.pipeline.preprocess import normalise
from lungate.results.extent import OPACITY
from lungate_training.data import augment, marks
from lungate_training.data.contrasts import log_priors
from lungate_training.data.inputs import ModelInputs
from lungate_training.data.sampling import Batch, Sampler, balanced, stack
from lungate_training.data.training_set import TrainingSet
from lungate_training.models.opacity.config import OpacityConfig

_HALVES = np.s_[..., : CROP // 2], np.s_[..., CROP // 2 :]
_TILTED_SHARE = 0.2  # of the films; the others are turned no more than a patient is
_MOST_PRIOR = 4  # the largest offset of a logit. A source whose films are all alike would have an endless one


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


class OpacitySampler(Sampler):
    @staticmethod
    def select(config: OpacityConfig, data: TrainingSet) -> TrainingSet:
        data = data.keep(
            lambda film: OPACITY in film.findings or film.opacity.has_sides or bool(film.opacity.boxes),
            otherwise="nothing is known of its opacity that can be learned",
        )
        needs = {
            f"a {OPACITY} of 1": any(film.findings.get(OPACITY) is True for film in data.films),
            f"a {OPACITY} of 0": any(film.findings.get(OPACITY) is False for film in data.films),
            "a right_extent and a left_extent": any(film.opacity.has_sides for film in data.films),
            "opacity_boxes": any(film.opacity.boxes for film in data.films),
        }
        if missing := [need for need, met in needs.items() if not met]:
            raise LungateError(f"no training film has {', or '.join(missing)}, which a model of opacity needs")
        return data

    def __init__(self, config: OpacityConfig, data: TrainingSet) -> None:
        self.config, self.films, self.epoch_size = config, data.films, len(data.films)
        self.inputs = ModelInputs(self.films, config.input, data.segmenter)
        self.sources = np.array([film.source for film in self.films])
        self.scored = np.array([film.opacity.has_sides for film in self.films])
        self.chances = self._chances()
        # A source's look must not come to mean disease: see data/contrasts.py.
        drawn = np.array([[film.findings.get(OPACITY) is truth for truth in (False, True)] for film in self.films])
        priors = log_priors(self.films, len(self.films) * self.chances[:, None] * (drawn + 1e-6))
        self.priors = (priors[:, 1] - priors[:, 0]).clip(-_MOST_PRIOR, _MOST_PRIOR)

    def _chances(self) -> Array:
        """Mild films are rare among the scored ones, and opacity is rare among the rest. Both are drawn more often."""
        scored = [round(film.opacity.total or 0) for film in self.films if film.opacity.has_sides]
        others = [(film.label, film.findings.get(OPACITY)) for film in self.films if not film.opacity.has_sides]
        chances = np.zeros(len(self.films))
        chances[self.scored] = self.config.scored_share * balanced(scored, 0.5)
        chances[~self.scored] = (1 - self.config.scored_share) * balanced(others, 0)
        return chances / chances.sum()

    def batch(self, rng: Generator, count: int) -> Batch:
        return stack([self._sample(rng, pick) for pick in rng.choice(len(self.films), count, p=self.chances)])

    def _sample(self, rng: Generator, pick: int) -> dict[str, Any]:
        example, present = self._example(pick), self.films[pick].findings.get(OPACITY)
        if self.scored[pick] and rng.random() < self.config.swap:
            chances = self.chances * self.scored * (self.sources == self.sources[pick])
            other = self._example(rng.choice(len(self.films), p=chances / chances.sum()))
            example, present = example.with_right_half_of(other), None
        example = example.warped(self._placement(rng))
        pixels = marks.deface(rng, augment.retone(rng, example.pixels), self.config.marks)
        return {
            "image": normalise(self.config.input, pixels),
            "present": np.array([bool(present)], np.float32),
            "known": np.array([present is not None], np.float32),
            "prior": self.priors[[pick]],
            "scored": np.float32(self.scored[pick]),
            "lungs": example.lungs[None],
            "opaque": example.opaque[None],
            "mapped": example.mapped[None],
            "extent": example.extent,
        }

    def _placement(self, rng: Generator) -> Array:
        if rng.random() < _TILTED_SHARE:  # tilted lungs need a larger box, so they look smaller in it
            return augment.placement(rng, CROP, degrees=self.config.tilt, zoom=(0.85, 1.05), shift=0.03)
        return augment.placement(rng, CROP, degrees=min(6, self.config.tilt), zoom=(0.94, 1.08), shift=0.03)

    def _example(self, pick: int) -> Example:
        film = self.films[pick]
        pixels, lungs = self.inputs.pixels(pick)
        assert lungs is not None
        opaque, mapped = np.zeros_like(lungs), np.zeros_like(lungs)
        if film.opacity.boxes:
            opaque = lungs * self.inputs.crop_drawing(pick, film.opacity.draw_boxes(film.image()))
        if film.opacity.boxes or film.findings.get(OPACITY) is False:
            mapped[:] = 1
        extent = np.array([film.opacity.right or 0, film.opacity.left or 0], np.float32)
        for half, score in zip(_HALVES, (film.opacity.right, film.opacity.left), strict=True):
            if score == 0:  # a clear lung needs no boxes
                mapped[half] = 1
        return Example(pixels, lungs, opaque, mapped, extent)
