"""What a segmenter learns from: films with drawn lungs, and for its gate any film in any pose, and non-chests."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.imaging.geometry import resize
from lungate.pipeline import gate
from lungate.pipeline.attributes import Attribute
from lungate.pipeline.lungs import MASK_STYLES
from lungate.pipeline.preprocess import normalise
from lungate.releases.model import Input
from lungate_training.data import augment, marks
from lungate_training.data.films import Film
from lungate_training.data.inputs import ModelInputs
from lungate_training.data.non_chests import non_chest
from lungate_training.data.sampling import Batch, Sampler, balanced, stack
from lungate_training.data.training_set import TrainingSet
from lungate_training.models.segmenter.config import SegmenterConfig
from lungate_training.models.segmenter.scenes import Scene

_UPRIGHT = gate.POSES.index(gate.Pose())
_SMALL = Input(reads="film", size=(1, 1), normalisation="standard")  # only the lungs are needed, so no pixels are kept
_YOUNG = 7  # years. An older child's chest looks much like an adult's


class SegmenterSampler(Sampler):
    """Five eighths of a batch have outlined lungs. The rest teach the gate alone, and skip the decoder."""

    @staticmethod
    def select(config: SegmenterConfig, data: TrainingSet) -> TrainingSet:
        if not any(film.mask for film in data.films):
            raise LungateError("a segmenter needs lung masks, and no training film has one in a 'mask' column")
        others = replace(data, films=data.not_frontal).keep(
            lambda film: film.label not in config.unseen_kinds, otherwise="the kind is in model.unseen_kinds"
        )
        return replace(data, not_frontal=others.films, left_out=others.left_out)

    def __init__(self, config: SegmenterConfig, data: TrainingSet) -> None:
        self.config, self.films, self.not_frontal = config, data.films, data.not_frontal
        self.found = ModelInputs(self.films, _SMALL, data.segmenter)
        drawn = np.array([bool(film.mask) for film in self.films])
        self.epoch_size = int(drawn.sum())
        self.one_style = len({film.mask_style for film in self.films if film.mask}) == 1  # then every channel learns it
        self.film_chances = balanced([(film.source, film.label, bool(film.mask)) for film in self.films], 0.7)
        self.outlined_chances = np.zeros(len(self.films))
        self.outlined_chances[drawn] = balanced([film.source for film in self.films if film.mask], 0.4)
        undrawn = [at for at, film in enumerate(self.films) if not film.mask and self.found.sure_lungs(at)[1].any()]
        if undrawn:
            self.outlined_chances *= 1 - config.found_share
            self.outlined_chances[undrawn] = config.found_share * balanced(
                [self.films[at].source for at in undrawn], 0.6
            )
        # A lateral view is what most resembles a frontal one, and what is most often sent by mistake.
        weights = balanced([film.label for film in self.not_frontal], 0.5)
        weights *= [3 if _is_lateral(film) else 1 for film in self.not_frontal]
        self.not_frontal_chances = weights / (weights.sum() or 1)

    def batch(self, rng: Generator, count: int) -> Batch:
        picks = rng.choice(len(self.films), max(2, count * 5 // 8), p=self.outlined_chances).tolist()
        outlined = stack([self._with_lungs(rng, pick) for pick in picks])
        picks = rng.choice(len(self.films), max(1, count - len(picks)), p=self.film_chances).tolist()
        rest = stack([self._for_gate(rng, pick) for pick in picks])
        return outlined | {name: np.concatenate([outlined[name], rest[name]]) for name in rest}

    def _with_lungs(self, rng: Generator, pick: int) -> dict[str, Any]:
        film, scene = self.films[pick], self._scene(pick)
        if rng.random() < 0.3:
            scene.pixels = augment.consolidate(rng, scene.pixels, scene.lungs)
        self._send(rng, scene)
        style = 0  # that of the lungs which a segmenter found
        if film.mask:
            style = int(rng.integers(len(MASK_STYLES))) if self.one_style else MASK_STYLES.index(film.mask_style)
        return self._example(scene, _UPRIGHT) | {"lungs": resize(scene.lungs, self.config.input.size), "style": style}

    def _for_gate(self, rng: Generator, pick: int) -> dict[str, Any]:
        scene, pose, draw = self._scene(pick), int(rng.integers(len(gate.POSES))), rng.random()
        if draw < 0.33:
            answer = pose
        elif draw < 0.55:
            answer = pose = _UPRIGHT
        else:
            if draw < 0.83 and self.not_frontal:
                other = self._not_frontal(rng)
                pixels, answer = other.image().pixels, gate.LATERAL if _is_lateral(other) else gate.OTHER
            else:
                pixels, answer = non_chest(rng, scene.pixels), gate.OTHER
            scene = Scene(pixels, np.zeros_like(pixels))
            if rng.random() >= 0.35:
                pose = _UPRIGHT
        if answer == _UPRIGHT and self.config.attributes and rng.random() < 0.6:
            self._send_with_another(rng, scene)
        else:
            self._send(rng, scene)
        scene.pixels = gate.POSES[pose].apply(scene.pixels)
        return self._example(scene, answer)

    def _scene(self, pick: int) -> Scene:
        """A film that was stored on its side is set right, or it would teach the gate that it is upright."""
        film, (pose, lungs) = self.films[pick], self.found.sure_lungs(pick)
        image = film.image()
        if film.mask:
            lungs = pose.placement.undo(film.lungs(image))
        scene = Scene(pose.undo(image.pixels), lungs, {Attribute.SEVERAL_FILMS: False})
        if not film.child or film.age is None or film.age <= _YOUNG:
            scene.attributes[Attribute.YOUNG_CHILD] = film.child
        return scene

    def _send(self, rng: Generator, scene: Scene) -> None:
        scene.place(rng)
        if not self.config.attributes:
            if rng.random() < 0.2:
                scene.pixels = marks.lettering(rng, scene.pixels)
            return
        scene.deface(rng)
        if rng.random() < 0.17 and scene.lungs.any():
            scene.cut(rng)
        if rng.random() < 0.2:
            scene.frame(rng)

    def _send_with_another(self, rng: Generator, scene: Scene) -> None:
        other = self._not_frontal(rng) if self.not_frontal and rng.random() < 0.35 else None
        if other is None or not _is_lateral(other):
            other = self.films[int(rng.integers(len(self.films)))]
        scene.place(rng)
        scene.join(rng, augment.rescan(rng, other.image().pixels, 0.7)[0] if rng.random() < 0.85 else scene.pixels)
        if rng.random() < 0.25:
            scene.frame(rng)

    def _not_frontal(self, rng: Generator) -> Film:
        return self.not_frontal[rng.choice(len(self.not_frontal), p=self.not_frontal_chances)]

    def _example(self, scene: Scene, answer: int) -> dict[str, Any]:
        """Attributes are read only from an upright chest, so only there are they learned."""
        known = scene.attributes if answer == _UPRIGHT else {}
        return {
            "image": normalise(self.config.input, resize(scene.pixels, self.config.input.size)),
            "gate": answer,
            "attributes": _as_vector({name for name in known if known[name]}),
            "known": _as_vector(set(known)),
        }


def _as_vector(attributes: set[Attribute]) -> Array:
    return np.array([attribute in attributes for attribute in Attribute], np.float32)


def _is_lateral(film: Film) -> bool:
    return "lateral" in film.label
