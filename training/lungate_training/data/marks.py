"""What happens to a film after it is taken: drawings on it, a photograph of its screen, and a viewer's contrast."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from lungate.arrays import Array
from lungate_training.data.augment import affine, warp

_CHARACTERS = list(string.ascii_letters + string.digits + "   ")
_FONTS = 8  # OpenCV numbers them from 0
_FINE = 2  # marks are drawn this much larger and then shrunk, as a real one is with its film


def deface(rng: Generator, pixels: Array, chance: float) -> Array:
    """Each change below, with this chance."""
    for change in (clahe, lettering, arrows, watermark, moire):
        if rng.random() < chance:
            pixels = change(rng, pixels)
    return pixels


def clahe(rng: Generator, pixels: Array) -> Array:
    """Adaptive histogram equalisation, which viewers offer and which makes vessels look like disease."""
    tiles = int(rng.integers(3, 9))
    levels = cv2.normalize(pixels, np.empty(pixels.shape, np.uint8), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return cv2.createCLAHE(rng.uniform(1, 5), (tiles, tiles)).apply(levels) * np.float32(1 / 255)


def lettering(rng: Generator, pixels: Array) -> Array:
    ink = _blank(pixels)
    for _ in range(rng.integers(1, 6)):
        _write(rng, ink, _point(rng, ink), height=rng.uniform(0.02, 0.08))
    return _print(pixels, ink, grey=rng.choice([0, 1, 1]), opacity=1)


def arrows(rng: Generator, pixels: Array) -> Array:
    """Arrows and rings, as in a journal's figures."""
    ink = _blank(pixels)
    for _ in range(rng.integers(1, 5)):
        (x, y), thickness = _point(rng, ink), int(rng.integers(1, 7))
        across, down = (int(reach) for reach in len(ink) * rng.uniform(-0.2, 0.2, 2))
        if rng.random() < 0.75:
            cv2.arrowedLine(ink, (x + across, y + down), (x, y), (255,), thickness, tipLength=rng.uniform(0.2, 0.5))
        else:
            cv2.circle(ink, (x, y), abs(across), (255,), 1 + thickness // 3)
    return _print(pixels, ink, grey=rng.choice([0, 1, 1]), opacity=1)


def watermark(rng: Generator, pixels: Array) -> Array:
    """Large, faint and often slanted lines of text."""
    ink = _blank(pixels)
    height = rng.uniform(0.05, 0.2)
    for _ in range(rng.integers(1, 7)):
        x, y = _point(rng, ink)
        _write(rng, ink, (x // 3, y), height)
    ink = warp(ink, affine(len(ink), rng.choice([0, rng.uniform(-50, 50)]), np.ones(2)))
    return _print(pixels, ink, grey=rng.choice([0, 1, 1, 1]), opacity=rng.uniform(0.08, 0.45))


def moire(rng: Generator, pixels: Array) -> Array:
    """The slightly curved bands that a camera sees on a screen."""
    down, across = np.indices(pixels.shape, np.float32) / len(pixels)
    angle, bands = rng.uniform(0, np.pi), np.exp(rng.uniform(np.log(6), np.log(70)))
    along = np.cos(angle) * across + np.sin(angle) * down + rng.uniform(-0.3, 0.3) * across * down
    wave = rng.uniform(0.01, 0.08) * np.sin(2 * np.pi * (bands * along + rng.random()))
    return (pixels + wave).astype(np.float32)


def _blank(pixels: Array) -> Array:
    return np.zeros(_FINE * np.array(pixels.shape), np.uint8)


def _point(rng: Generator, ink: Array) -> tuple[int, int]:
    x, y = rng.integers(len(ink), size=2)
    return int(x), int(y)


def _write(rng: Generator, ink: Array, corner: tuple[int, int], height: float) -> None:
    text, font = "".join(rng.choice(_CHARACTERS, rng.integers(1, 16))), int(rng.integers(_FONTS))
    rows = max(3, round(height * len(ink)))
    thickness = max(1, round(rows * rng.uniform(0.05, 0.2)))
    cv2.putText(ink, text, corner, font, cv2.getFontScaleFromHeight(font, rows), (255,), thickness)


def _print(pixels: Array, ink: Array, grey: float, opacity: float) -> Array:
    cover = cv2.resize(ink, pixels.shape[::-1], interpolation=cv2.INTER_AREA) * np.float32(opacity / 255)
    return pixels + cover * (np.float32(grey) - pixels)
