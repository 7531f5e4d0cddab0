"""Made-up pictures that are no frontal chest film. They widen the gate's few real examples."""

import cv2
import numpy as np
from numpy.random import Generator

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate_training.data.augment import smooth_noise, warp


def non_chest(rng: Generator, film: Array) -> Array:
    make = [_noise, shapes, shapes, _limbs, _pattern, _corner, _corner, _shuffled][rng.integers(8)]
    return make(rng, film).astype(np.float32)


def _noise(rng: Generator, film: Array) -> Array:
    slope = rng.uniform(-0.5, 1.5)
    scales = rng.choice([2, 3, 5, 9, 17, 40, 100, 256], rng.integers(1, 5))
    return np.sum([smooth_noise(rng, len(film), cells) / cells**slope for cells in scales], axis=0)


def shapes(rng: Generator, film: Array) -> Array:
    size = len(film)
    canvas = np.full(film.shape, rng.integers(256), np.uint8)
    for _ in range(int(np.exp(rng.uniform(0, 4)))):
        centre, radii = rng.integers(0, size, 2), (size / 2 * rng.random(2) ** 2 + 2).astype(int)
        shade = (int(rng.integers(256)),)
        if rng.random() < 0.6:
            cv2.ellipse(canvas, centre.tolist(), radii.tolist(), rng.uniform(0, 180), 0, 360, shade, -1)
        else:
            cv2.rectangle(canvas, (centre - radii).tolist(), (centre + radii).tolist(), shade, -1)
    if rng.random() < 0.4:  # bodies are symmetrical, so symmetry must not be enough
        canvas[:, size // 2 :] = canvas[:, : size // 2][:, ::-1]
    texture = smooth_noise(rng, size, int(rng.integers(4, 60))) * rng.uniform(0, 30)
    return cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.3, 4)) + texture


def _limbs(rng: Generator, film: Array) -> Array:
    """Bright rods in grey sleeves on black."""
    size = len(film)
    flesh, bone = np.zeros((2, size, size), np.uint8)
    for _ in range(rng.integers(1, 7)):
        start, end, width = rng.integers(0, size, 2).tolist(), rng.integers(0, size, 2).tolist(), rng.integers(4, 30)
        cv2.line(flesh, start, end, (90,), int(width * rng.uniform(1.5, 4)))
        cv2.line(bone, start, end, (int(rng.integers(60, 160)),), int(width))
    grain = 1 + 0.1 * smooth_noise(rng, size, 60)
    return cv2.blur(flesh, (9, 9)) + cv2.blur(bone, (3, 3)) * grain


def _pattern(rng: Generator, film: Array) -> Array:
    down, across = np.indices(film.shape) / len(film)
    wave = np.asarray(np.sin(np.exp(rng.uniform(0, 5)) * (rng.normal() * down + rng.normal() * across)))
    return np.sign(wave) if rng.random() < 0.4 else wave


def _corner(rng: Generator, film: Array) -> Array:
    """A shoulder, a flank or a belly: the right texture, with most of the chest missing."""
    size = len(film)
    rows, columns = (size * rng.uniform(0.2, 0.42, 2)).astype(int)
    if rng.random() < 0.3:
        return resize(film[-size // 4 :], (size, size))
    top, left = rng.choice([0, size - rows]), rng.integers(0, size - columns)
    return resize(film[top : top + rows, left : left + columns], (size, size))


def _shuffled(rng: Generator, film: Array) -> Array:
    size = len(film)
    if rng.random() < 0.5:  # folded into a symmetrical figure
        turned = warp(film, cv2.getRotationMatrix2D((size / 2, size / 2), rng.uniform(50, 130), 1.5), None)
        return np.hstack([turned[:, : size // 2], turned[:, : size // 2][:, ::-1]])
    tiles = rng.permutation(film.reshape(4, size // 4, 4, size // 4).swapaxes(1, 2).reshape(16, size // 4, size // 4))
    return tiles.reshape(4, 4, size // 4, size // 4).swapaxes(1, 2).reshape(size, size)
