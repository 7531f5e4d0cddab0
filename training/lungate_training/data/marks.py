"""What happens to a film after it is taken: drawings on it, a photograph of its screen, and a viewer's contrast."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate_training.data.augment import affine, warp

_CHARACTERS = list(string.ascii_letters + string.digits + "   ")
_FONTS = 8  # OpenCV numbers them from 0
_FINE = 2  # marks are drawn this much larger and then shrunk, as a real one is with its film


def deface(rng: Generator, pixels: Array, chance: float) -> Array:
    """Each change below, with this chance."""
    for change in (clahe, lettering, arrows, watermark, moire, coarsen):
        if rng.random() < chance:
            pixels = change(rng, pixels)
    return pixels


def clahe(rng: Generator, pixels: Array) -> Array:
    """Adaptive histogram equalisation, which viewers offer and which makes vessels look like disease."""
    tiles, limit = int(rng.integers(1, 11)), np.exp(rng.uniform(0, 2.3))
    levels = cv2.normalize(pixels, np.empty(pixels.shape, np.uint8), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return cv2.createCLAHE(limit, (tiles, tiles)).apply(levels) * np.float32(1 / 255)


def coarsen(rng: Generator, pixels: Array) -> Array:
    """A small, lossy copy."""
    side = int(len(pixels) * rng.uniform(0.45, 1))
    small = cv2.convertScaleAbs(resize(pixels, (side, side)).clip(0, 1), alpha=255)
    file = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))])[1]
    return resize(np.asarray(cv2.imdecode(file, cv2.IMREAD_GRAYSCALE)), (len(pixels), len(pixels))) / 255


def lettering(rng: Generator, pixels: Array, heights: tuple[float, float] = (0.02, 0.08)) -> Array:
    ink, grey = _blank(pixels), rng.choice([0, 1, 1, rng.random()])
    for _ in range(rng.integers(1, 8)):
        _write(rng, ink, _point(rng, ink), height=rng.uniform(*heights), letters=int(rng.integers(1, 16)))
    if rng.random() < 0.2:  # on a plate, or with an outline
        reach = int(rng.integers(3, 16))
        pixels = _print(pixels, cv2.dilate(ink, np.ones((reach, reach), np.uint8)), grey=1 - grey, opacity=1)
    return _print(pixels, ink, grey, opacity=1)


def arrows(rng: Generator, pixels: Array) -> Array:
    """Arrows, rings and boxes, as in a journal's figures."""
    ink = _blank(pixels)
    for _ in range(rng.integers(1, 6)):
        (x, y), thickness, draw = _point(rng, ink), int(rng.integers(1, 9)), rng.random()
        across, down = (int(reach) for reach in len(ink) * rng.uniform(-0.25, 0.25, 2))
        if draw < 0.35:
            cv2.arrowedLine(ink, (x + across, y + down), (x, y), (255,), thickness, tipLength=rng.uniform(0, 0.5))
        elif draw < 0.7:
            back, aside = rng.uniform(0.2, 0.5) * np.array([[across, down], [-down / 2, across / 2]])
            head = np.array([[x, y], back + aside + [x, y], back - aside + [x, y]], np.int32)
            cv2.fillConvexPoly(ink, head, (255,))
            cv2.line(ink, (x + across, y + down), (x + across // 5, y + down // 5), (255,), thickness)
        elif draw < 0.88:
            cv2.ellipse(ink, (x, y), (abs(across), abs(down)), 0, 0, 360, (255,), 1 + thickness // 2)
        else:
            cv2.rectangle(ink, (x, y), (x + across, y + down), (255,), 1 + thickness // 2)
    return _print(pixels, ink, grey=rng.choice([0, 1, 1, rng.random()]), opacity=1)


def watermark(rng: Generator, pixels: Array) -> Array:
    """Large, faint and often slanted text: a few words, or rows that fill the picture."""
    ink = _blank(pixels)
    height = rng.uniform(0.05, 0.2)
    if rng.random() < 0.4:
        for row in range(0, len(ink), round(len(ink) * height * rng.uniform(1.3, 3))):
            _write(rng, ink, (-int(rng.integers(len(ink) // 4)), row), height, letters=40)
    else:
        for _ in range(rng.integers(1, 7)):
            x, y = _point(rng, ink)
            _write(rng, ink, (x // 3, y), height, letters=int(rng.integers(1, 16)))
    ink = warp(ink, affine(len(ink), rng.choice([0, rng.uniform(-50, 50)]), np.ones(2)))
    return _print(pixels, ink, grey=float(rng.choice([0, 1, 1, 1])), opacity=rng.uniform(0.08, 0.45))


def moire(rng: Generator, pixels: Array) -> Array:
    """The slightly curved bands that a camera sees on a screen."""
    down, across = np.indices(pixels.shape, np.float32) / len(pixels)
    for _ in range(rng.integers(1, 3)):
        angle = rng.uniform(0, np.pi) if rng.random() < 0.7 else rng.integers(2) * np.pi / 2
        bands, bend = np.exp(rng.uniform(np.log(5), np.log(80))), rng.uniform(-0.3, 0.3)
        along = float(np.cos(angle)) * across + float(np.sin(angle)) * down + bend * across * down
        wave = rng.triangular(0.01, 0.02, 0.11) * np.sin(2 * np.pi * (float(bands) * along + rng.random()))
        pixels = pixels + wave * (2 * pixels if rng.random() < 0.4 else 1)
    return pixels.astype(np.float32)


def glare(rng: Generator, size: int) -> Array:
    """A lamp's, a flash's or a window's reflection: how far each pixel is turned to white."""
    down, across = np.indices((size // 2, size // 2), np.float32) / (size // 2)
    light = np.zeros_like(down)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        (x, y), angle = rng.uniform(0.1, 0.9, 2), rng.uniform(0, np.pi)
        width = np.exp(rng.uniform(np.log(0.04), np.log(0.35)))
        length = width * rng.choice([1, rng.uniform(1, 2), rng.uniform(2, 10)])
        along = ((across - x) * np.cos(angle) + (down - y) * np.sin(angle)) / length
        aside = ((down - y) * np.cos(angle) - (across - x) * np.sin(angle)) / width
        distance = np.hypot(along, aside) if rng.random() < 0.8 else np.maximum(abs(along), abs(aside))
        light += rng.uniform(0.2, 1.2) * np.exp(-(distance.clip(0, 4) ** rng.choice([2, 2, 2, 1.3, 4, 10])))
    return resize(light.clip(0, 1), (size, size))


def _blank(pixels: Array) -> Array:
    return np.zeros(_FINE * np.array(pixels.shape), np.uint8)


def _point(rng: Generator, ink: Array) -> tuple[int, int]:
    x, y = rng.integers(len(ink), size=2)
    return int(x), int(y)


def _write(rng: Generator, ink: Array, corner: tuple[int, int], height: float, letters: int) -> None:
    text, font = "".join(rng.choice(_CHARACTERS, letters)), int(rng.integers(_FONTS))
    rows = max(3, round(height * len(ink)))
    thickness = max(1, round(rows * rng.uniform(0.05, 0.2)))
    cv2.putText(ink, text, corner, font, cv2.getFontScaleFromHeight(font, rows), (255,), thickness)


def _print(pixels: Array, ink: Array, grey: float, opacity: float) -> Array:
    cover = cv2.resize(ink, pixels.shape[::-1], interpolation=cv2.INTER_AREA) * np.float32(opacity / 255)
    return pixels + cover * (np.float32(grey) - pixels)
