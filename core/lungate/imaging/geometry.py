"""Resizing, and finding a film inside its border."""

import cv2
import numpy as np

from lungate.arrays import Array


def resize(pixels: Array, shape: tuple[int, int], *, halve_from: int = 4) -> Array:
    """Average down or interpolate up, to float32. A lower `halve_from` is quicker, and blurs a little more."""
    rows, columns = shape
    if pixels.dtype not in (np.uint8, np.uint16, np.int16):
        pixels = pixels.astype(np.float32, copy=False)
    # OpenCV halves several times faster than it shrinks by any other factor.
    while pixels.shape[0] >= halve_from * rows and pixels.shape[1] >= halve_from * columns:
        half = pixels.shape[0] // 2, pixels.shape[1] // 2
        pixels = cv2.resize(pixels[: 2 * half[0], : 2 * half[1]], half[::-1], interpolation=cv2.INTER_AREA)
    pixels = pixels.astype(np.float32, copy=False)
    if pixels.shape[0] >= rows or pixels.shape[1] >= columns:
        smaller = min(columns, pixels.shape[1]), min(rows, pixels.shape[0])
        pixels = cv2.resize(pixels, smaller, interpolation=cv2.INTER_AREA)
    if pixels.shape[:2] != shape:
        pixels = cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_LINEAR)
    return pixels


def extremes(pixels: Array) -> tuple[float, float]:
    """In one pass, where NumPy takes two."""
    if pixels.itemsize > 2:  # OpenCV lacks some of the wider types
        return float(pixels.min()), float(pixels.max())
    return cv2.minMaxLoc(pixels)[:2]


def centre(pixels: Array) -> Array:
    """The middle of an image, which borders and markers do not reach."""
    rows, columns = pixels.shape
    return pixels[rows // 5 : rows - rows // 5, columns // 5 : columns - columns // 5]


def content(pixels: Array) -> tuple[int, int, int, int]:
    """Top, left, bottom and right of what is left once flat rows and columns are peeled off the edges."""
    top, left, (bottom, right) = 0, 0, pixels.shape
    for _ in range(4):  # borders nest: a white mat around black collimation
        inside = pixels[top:bottom, left:right]
        down, across = (max(1, side // 48) for side in inside.shape)
        middle = centre(inside[::down, ::across])
        flat = 0.02 * (float(middle.max()) - float(middle.min()))
        first_row, last_row = _span(inside[:, ::across], flat)
        first_column, last_column = _span(inside[first_row:last_row:down].T, flat)
        found = top + first_row, left + first_column, top + last_row, left + last_column
        if found == (top, left, bottom, right):
            break
        top, left, bottom, right = found
    return top, left, bottom, right


def _span(lines: Array, flat: float) -> tuple[int, int]:
    """The first line that varies, and the one after the last."""
    if np.ptp(lines[[0, -1]].astype(np.float32), axis=1).min() > flat:
        return 0, len(lines)
    varied = np.flatnonzero(np.ptp(lines.astype(np.float32), axis=1) > flat)
    return (int(varied[0]), int(varied[-1]) + 1) if len(varied) else (0, len(lines))
