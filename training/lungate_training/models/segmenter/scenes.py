"""A film as it might be sent, with all that is true of the picture."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate.imaging.image import SIZE
from lungate.pipeline.attributes import Attribute
from lungate_training.data import augment, marks
from lungate_training.data.surrounds import surround


@dataclass
class Scene:
    """Each method changes the picture, and keeps the lungs and the attributes true to it."""

    pixels: Array
    lungs: Array
    # An attribute that is left out is unknown, or too slight to call either way.
    attributes: dict[Attribute, bool] = field(default_factory=dict)
    _lost: float = 0  # the share of the lungs that has left the picture

    def place(self, rng: Generator) -> None:
        """Another position in another scanner, and half the time mirrored."""
        if rng.random() < 0.3:
            matrix = augment.placement(rng, SIZE, degrees=28, zoom=(0.6, 1.2), shift=0.08)
        else:
            matrix = augment.placement(rng, SIZE, degrees=7, zoom=(0.88, 1.12), shift=0.04)
        fills = [0.0, 0.0, None, None, 1.0, rng.random()]
        self.pixels = augment.retone(rng, self.pixels, rng.uniform(0.3, 1.2))
        self.pixels = augment.warp(self.pixels, matrix, fills[rng.integers(len(fills))])
        self._move_lungs(np.vstack([matrix, [0, 0, 1]]))
        scale = np.linalg.det(matrix[:, :2])
        self.attributes[Attribute.MIRRORED] = scale < 0
        if abs(scale) > 0.75:
            self.attributes[Attribute.SURROUND] = False

    def deface(self, rng: Generator) -> None:
        self.pixels = marks.deface(rng, self.pixels, chance=0.08)
        light = marks.glare(rng, SIZE) if rng.random() < 0.15 else np.zeros_like(self.pixels)
        self.pixels = self.pixels + light * (1 - self.pixels).clip(0)
        lit_lungs = float((self.lungs * (light > 0.2)).sum() / (self.lungs.sum() + 1))
        self._decide(Attribute.GLARE, lit_lungs, no=0, yes=0.06)

    def cut(self, rng: Generator) -> None:
        """Crop through the lungs from one side, most often from below."""
        turns = rng.choice(4, p=[0.5, 0.2, 0.1, 0.2])
        profile = np.cumsum(np.rot90(self.lungs, turns).sum(1) + 1e-6)
        kept = max(16, int(np.searchsorted(profile, rng.uniform(0.3, 0.97) * profile[-1])))
        self._lose(1 - profile[kept - 1] / profile[-1])
        self.pixels, self.lungs = (
            np.rot90(resize(np.rot90(each, turns)[:kept].copy(), (SIZE, SIZE)), -turns).copy()
            for each in (self.pixels, self.lungs)
        )

    def frame(self, rng: Generator) -> None:
        self.pixels, matrix = surround(rng, self.pixels)
        film = cv2.warpPerspective(np.ones_like(self.pixels), matrix, (SIZE, SIZE))
        self._move_lungs(matrix)
        self._decide(Attribute.SURROUND, 1 - float(film.mean()), no=0.15, yes=0.4)

    def join(self, rng: Generator, other: Array) -> None:
        """Beside another film, above it, or as two of four."""
        gap, grey = int(rng.integers(2) * rng.integers(16)), rng.choice([0, 1, rng.random()])
        films = [self.pixels, resize(other, (SIZE, int(SIZE * rng.uniform(0.7, 1.1))))]
        first, second = (np.pad(films[at], gap, constant_values=grey) for at in rng.permutation(2))
        layout = rng.random()
        if layout < 0.7:
            picture = np.hstack([first, second])
        elif layout < 0.9:
            picture = np.vstack([first, resize(second, (len(first), first.shape[1]))])
        else:
            picture = np.vstack([np.hstack([first, second]), np.hstack([second, first])])
        self.pixels, self.lungs = resize(picture, (SIZE, SIZE)), np.zeros_like(self.lungs)
        self.attributes = {Attribute.SEVERAL_FILMS: True}

    def _move_lungs(self, matrix: Array) -> None:
        expected = self.lungs.sum() * abs(np.linalg.det(matrix[:2, :2] / matrix[2, 2]))
        self.lungs = cv2.warpPerspective(self.lungs, matrix, (SIZE, SIZE))
        border = np.concatenate([self.lungs[[0, -1]].ravel(), self.lungs[:, [0, -1]].ravel()])
        self._lose(max(0, 1 - self.lungs.sum() / expected) if border.any() else 0)

    def _lose(self, share: float) -> None:
        self._lost += share * (1 - self._lost)
        if self.lungs.any():
            self._decide(Attribute.CUT_OFF, self._lost, no=0.025, yes=0.08)
            self._decide(Attribute.PARTIAL_CHEST, self._lost, no=0.27, yes=0.36)

    def _decide(self, attribute: Attribute, amount: float, *, no: float, yes: float) -> None:
        self.attributes.pop(attribute, None)
        if amount <= no or amount >= yes:
            self.attributes[attribute] = amount >= yes
