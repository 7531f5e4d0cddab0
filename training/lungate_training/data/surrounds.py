"""Made-up screenshots and photographs, in which a film is only a part of the picture."""

import cv2
import numpy as np
from numpy.random import Generator

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate_training.data import marks
from lungate_training.data.augment import smooth_noise
from lungate_training.data.non_chests import shapes


def surround(rng: Generator, film: Array) -> tuple[Array, Array]:
    """The picture, and the 3 x 3 map from the film into it."""
    size = len(film)
    photographed = rng.random() < 0.5
    corners = _corners(rng, photographed) * size
    picture = _room(rng, corners, size) if photographed else _viewer(rng, film)

    # The film is shrunk first, since a warp alone would alias it.
    columns, rows = np.ptp(corners, axis=0).astype(int)
    darkest, brightest = rng.uniform(0, 0.25) * rng.integers(2), rng.uniform(0.55, 1) if photographed else 1
    small = resize(darkest + (brightest - darkest) * film.clip(0, 1), (rows, columns))
    own_corners = np.array([[0, 0], [columns, 0], [columns, rows], [0, rows]], np.float32)
    matrix = cv2.getPerspectiveTransform(own_corners, corners)
    cv2.warpPerspective(small, matrix, (size, size), picture, borderMode=cv2.BORDER_TRANSPARENT)

    if photographed:
        picture *= 1 + rng.uniform(0, 0.12) * smooth_noise(rng, size, 2)  # uneven light
    elif rng.random() < 0.5:
        picture = marks.lettering(rng, picture, heights=(0.01, 0.03))
    return picture, matrix @ np.diag([columns / size, rows / size, 1])


def _corners(rng: Generator, photographed: bool) -> Array:
    """Of the film, from 0 to 1, clockwise from its top left."""
    sides = rng.uniform(0.25, 1.05, 2)
    if rng.random() < 0.35:  # as it looks once it has been cut out
        sides = rng.uniform(0.8, 1.15, 2)
    offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * sides / 2
    if photographed:
        angle = rng.normal(0, 0.08)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        offsets = (offsets * rng.uniform(0.9, 1.08, (4, 2))) @ turn
    return (0.5 + rng.uniform(-0.5, 0.5, 2) * (1 - sides) + offsets).astype(np.float32)


def _viewer(rng: Generator, film: Array) -> Array:
    """Panels, buttons, lines of text and perhaps thumbnails."""
    size = len(film)
    picture = np.full(film.shape, rng.choice([0, rng.uniform(0, 0.3), rng.random(), 1]), np.float32)
    for _ in range(rng.integers(1, 6)):
        edge, depth = np.rot90(picture, int(rng.integers(4))), int(size * rng.uniform(0.02, 0.25))
        edge[:depth] = rng.random()
        if rng.random() < 0.6:
            button = int(rng.integers(4, 24))
            for start in range(2, int(size * rng.uniform(0.3, 1)), button + 3):
                edge[2 : 2 + min(button, depth), start : start + button] = rng.random()
    if rng.random() < 0.4:
        rows, columns = (size * rng.uniform(0.07, 0.17, 2)).astype(int)
        strip = np.tile(np.pad(resize(film, (rows, columns)), 3), (int(rng.integers(1, 5)), 1))
        left = rng.choice([0, size - strip.shape[1]])
        picture[size // 8 : size // 8 + len(strip), left : left + strip.shape[1]] = strip
    for _ in range(rng.integers(4)):
        picture = marks.lettering(rng, picture, heights=(0.01, 0.04))
    return picture


def _room(rng: Generator, corners: Array, size: int) -> Array:
    """A wall or a desk, with a light box or a monitor's bezel around the film."""
    picture = rng.random() + rng.uniform(0, 0.15) * smooth_noise(rng, size, int(rng.integers(2, 30)))
    if rng.random() < 0.5:
        picture = picture / 2 + shapes(rng, picture) / 510
    picture = picture.clip(0, 1).astype(np.float32)
    middle = corners.mean(0)
    for reach in sorted(rng.uniform(1.02, 1.7, rng.integers(3)), reverse=True):
        frame = middle + (corners - middle) * reach * rng.uniform(1, 1.2, 2)
        cv2.fillConvexPoly(picture, frame.astype(np.int32), (float(rng.choice([0.05, 1, 1, rng.random()])),))
    return picture
