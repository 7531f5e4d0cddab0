"""Random changes that a scanner, a file format or a patient's position might make. And two kinds of disease."""

import cv2
import numpy as np
from numpy.random import Generator

from lungate.arrays import Array

FOLDS = 24


def affine(size: int, degrees: float, scale: Array, shift: Array | float = 0.0) -> Array:
    """A map that turns a square about its middle, scales it across and down, and shifts it. A negative scale flips."""
    angle, middle = np.radians(degrees), np.full(2, (size - 1) / 2)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scale
    return np.column_stack([linear, middle - linear @ middle + size * shift])


def placement(rng: Generator, size: int, *, degrees: float, zoom: tuple[float, float], shift: float) -> Array:
    """An affine map that turns, scales, stretches, shifts and perhaps mirrors a square."""
    scale = np.exp(rng.uniform(*np.log(zoom)) + np.log(zoom[1]) * rng.uniform(-0.5, 0.5, 2)) * [rng.choice([-1, 1]), 1]
    return affine(size, rng.uniform(-degrees, degrees), scale, rng.uniform(-shift, shift, 2))


def warp(pixels: Array, matrix: Array, fill: float | None = 0.0) -> Array:
    """With no `fill`, the edge pixels carry on outwards."""
    mode = cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT
    return cv2.warpAffine(pixels, matrix, pixels.shape[::-1], borderMode=mode, borderValue=(fill or 0,))


def one_of_24(rng: Generator, pixels: Array, copy: int) -> tuple[Array, Array]:
    """Mirrored or not; upright, or turned either way; clean, or with one of three noises. Also gives the map."""
    mirrored, turn, noise = np.unravel_index(copy, (2, 3, 4))
    degrees = (0, 1, -1)[turn] * rng.uniform(0.1, 10)
    zoom = np.cos(np.radians(degrees)) + abs(np.sin(np.radians(degrees)))  # the least that leaves no empty corner
    matrix = affine(len(pixels), degrees, zoom * np.array([1 - 2 * mirrored, 1]))
    pixels = warp(pixels, matrix, None)
    if noise == 3:
        pixels = rng.poisson(pixels.clip(0) * 1024) / 1024
    elif noise:
        pixels = pixels + (rng.normal if noise == 1 else rng.laplace)(0, 0.02, pixels.shape)
    return pixels.astype(np.float32), matrix


def smooth_noise(rng: Generator, size: int, cells: int) -> Array:
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)


def retone(rng: Generator, pixels: Array, strength: float = 1.0) -> Array:
    """Another vendor's look: a new grey curve, local contrast, sharpness and noise."""
    size = len(pixels)
    stretched: Array = cv2.normalize(pixels, np.empty_like(pixels), 0, 1, cv2.NORM_MINMAX).clip(0, 1)
    pixels = stretched ** np.float32(np.exp(strength * rng.uniform(-0.5, 0.5)))
    pixels += np.float32(strength * rng.uniform(-0.6, 0.6) / (2 * np.pi)) * np.sin(np.float32(2 * np.pi) * pixels)
    if rng.random() < 0.5:
        broad = cv2.blur(cv2.blur(pixels, (size // 8 | 1,) * 2), (size // 8 | 1,) * 2)
        pixels += np.float32(strength * rng.uniform(-0.2, 1.0)) * (pixels - broad)
    if rng.random() < 0.7:
        fine = pixels - cv2.GaussianBlur(pixels, (5, 5), rng.uniform(0.7, 1.3))
        pixels += np.float32(strength * rng.uniform(-0.9, 0.9)) * fine
    if rng.random() < 0.5:
        pixels += np.float32(strength * rng.uniform(0, 0.012)) * rng.standard_normal(pixels.shape, np.float32)
    return pixels


def rescan(rng: Generator, pixels: Array, strength: float) -> tuple[Array, Array]:
    """The same patient, placed a little differently in another vendor's scanner. Also gives the map."""
    matrix = placement(rng, len(pixels), degrees=8, zoom=(0.92, 1.1), shift=0.04)
    return retone(rng, warp(pixels, matrix, None), strength), matrix


def consolidate(rng: Generator, pixels: Array, lungs: Array) -> Array:
    """Whiten part of the lungs, as dense disease does, so that a mask learns not to stop at it."""
    size = len(pixels)
    where = np.clip(smooth_noise(rng, size, int(rng.integers(3, 7))) + rng.uniform(-0.4, 0.9), 0, 1)
    weight = cv2.blur(lungs, (7, 7)) * where * rng.uniform(0.5, 0.95)
    return _whiten(pixels, weight, rng.uniform(0.6, 0.85))


def haze(rng: Generator, pixels: Array, lungs: Array) -> Array:
    """Faint, grainy patches, mostly low and to the sides of a lung crop, as in early pneumonia."""
    size = len(pixels)

    def noise(fewest: int, most: int) -> Array:
        return smooth_noise(rng, size, int(rng.integers(fewest, most)))

    down, across = np.linspace(-0.5, 0.5, size)[:, None], np.abs(np.linspace(-1, 1, size)) - 0.5
    where = 0.6 * noise(4, 10) + rng.uniform(0, 1.2) * across + rng.uniform(0, 1.2) * down + rng.uniform(-0.1, 0.5)
    grain = 1 + rng.uniform(0.1, 0.35) * noise(14, 30) + rng.uniform(0.05, 0.25) * noise(35, 70)
    weight = cv2.blur(lungs, (9, 9)) * where.clip(0, 1) * grain * rng.uniform(0.3, 0.7)
    return _whiten(pixels, weight.clip(0, 1), 0.85)


def _whiten(pixels: Array, weight: Array, towards_quantile: float) -> Array:
    tissue = np.quantile(pixels[::4, ::4], towards_quantile)
    return (pixels + weight * np.maximum(tissue - pixels, 0)).astype(np.float32)
