"""What a segmenter learns from: films with drawn lungs, and for its gate any film in any pose, and non-chests."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.imaging.geometry import resize
from lungate.imaging.image import SIZE
from lungate.pipeline import gate
from lungate.pipeline.lungs import MASK_STYLES
from lungate.pipeline.preprocess import normalise
from lungate.releases.model import Input
from lungate_training.data import augment
from lungate_training.data.films import Film
from lungate_training.data.inputs import ModelInputs
from lungate_training.data.non_chests import non_chest
from lungate_training.data.sampling import Batch, Sampler, balanced, stack
from lungate_training.data.training_set import TrainingSet
from lungate_training.models.segmenter.config import SegmenterConfig

_UPRIGHT = gate.POSES.index(gate.Pose())
_SMALL = Input(reads="film", size=(1, 1), normalisation="standard")  # only the pose is needed, so no pixels are kept


class SegmenterSampler(Sampler):
    """Five eighths of a batch have drawn lungs. The rest teach the gate alone, and skip the decoder."""

    @staticmethod
    def select(config: SegmenterConfig, data: TrainingSet) -> TrainingSet:
        if not any(film.mask for film in data.films):
            raise LungateError("a segmenter needs lung masks, and no training film has one in a 'mask' column")
        others = replace(data, films=data.not_frontal).keep(
            lambda film: film.label not in config.unseen_kinds, otherwise="the kind is in model.unseen_kinds"
        )
        return replace(data, not_frontal=others.films, left_out=others.left_out)

    def __init__(self, config: SegmenterConfig, data: TrainingSet) -> None:
        self.input, self.films, self.not_frontal = config.input, data.films, data.not_frontal
        # A film that was stored on its side or inverted would teach the gate that it is upright.
        found = ModelInputs(self.films, _SMALL, data.segmenter)
        self.poses = {film.path: found.sure_pose(index) for index, film in enumerate(self.films)}
        self.outlined = [film for film in self.films if film.mask]
        self.epoch_size = len(self.outlined)
        self.one_style = len({film.mask_style for film in self.outlined}) == 1  # which every channel then learns
        self.outlined_chances = balanced([film.source for film in self.outlined], 0.4)
        self.film_chances = balanced([(film.source, film.label, bool(film.mask)) for film in self.films], 0.7)
        # A lateral view is what most resembles a frontal one, and what is most often sent by mistake.
        weights = balanced([film.label for film in self.not_frontal], 0.5)
        weights *= [3 if _is_lateral(film) else 1 for film in self.not_frontal]
        self.not_frontal_chances = weights / (weights.sum() or 1)

    def batch(self, rng: Generator, count: int) -> Batch:
        picks = rng.choice(len(self.outlined), max(2, count * 5 // 8), p=self.outlined_chances)
        outlined = stack([self._with_lungs(rng, self.outlined[pick]) for pick in picks])
        rest = stack([self._for_gate(rng) for _ in range(max(1, count - len(picks)))])
        return outlined | {name: np.concatenate([outlined[name], rest[name]]) for name in rest}

    def _with_lungs(self, rng: Generator, film: Film) -> dict[str, Any]:
        image, pose = film.image(), self.poses[film.path]
        pixels = pose.undo(image.pixels)
        lungs = gate.Pose(pose.turns).undo(film.lungs(image))  # a mask turns with its film, and is never inverted
        if rng.random() < 0.3:
            pixels = augment.consolidate(rng, pixels, lungs)
        shown, matrix = self._augment(rng, pixels, gate.Pose())
        lungs = resize(augment.warp(lungs, matrix), self.input.size)
        style = rng.integers(len(MASK_STYLES)) if self.one_style else MASK_STYLES.index(film.mask_style)
        return {"image": shown, "gate": _UPRIGHT, "lungs": lungs, "style": style}

    def _for_gate(self, rng: Generator) -> dict[str, Any]:
        film = self.films[rng.choice(len(self.films), p=self.film_chances)]
        pixels = self.poses[film.path].undo(film.image().pixels)
        pose, draw = int(rng.integers(len(gate.POSES))), rng.random()
        if draw < 0.33:
            answer = pose
        elif draw < 0.55:
            answer = pose = _UPRIGHT
        else:
            if draw < 0.83 and self.not_frontal:
                other = self.not_frontal[rng.choice(len(self.not_frontal), p=self.not_frontal_chances)]
                pixels = other.image().pixels
                answer = gate.LATERAL if _is_lateral(other) else gate.OTHER
            else:
                pixels, answer = non_chest(rng, pixels), gate.OTHER
            if rng.random() >= 0.35:
                pose = _UPRIGHT
        return {"image": self._augment(rng, pixels, gate.POSES[pose])[0], "gate": answer}

    def _augment(self, rng: Generator, pixels: Array, pose: gate.Pose) -> tuple[Array, Array]:
        """The network's input, and the map by which the film was moved."""
        if rng.random() < 0.3:
            matrix = augment.placement(rng, SIZE, degrees=20, zoom=(0.6, 1.25), shift=0.1)
        else:
            matrix = augment.placement(rng, SIZE, degrees=7, zoom=(0.88, 1.12), shift=0.04)
        pixels = augment.retone(rng, pixels, rng.uniform(0.3, 1.2))
        fills = [0.0, 0.0, None, None, 1.0, rng.random()]
        pixels = augment.warp(pixels, matrix, fills[rng.integers(len(fills))])
        if rng.random() < 0.2:
            pixels = augment.annotate(rng, pixels)
        return normalise(self.input, resize(pose.apply(pixels), self.input.size)), matrix


def _is_lateral(film: Film) -> bool:
    return "lateral" in film.label
