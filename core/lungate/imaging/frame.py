"""What a file's reader hands on: stored values, and how to show them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.image import Tags

Curve = Callable[[Array], Array]

_BAND_ROWS = 128


def unchanged(values: Array) -> Array:
    return values


@dataclass(frozen=True)
class Decoded:
    """A codec's output."""

    values: Array
    exact: bool  # False where a value past the stored bits is the codec's overshoot, not a spare bit


@dataclass(frozen=True)
class Frame:
    values: Array  # one grey channel, perhaps at a fraction of `shape`
    shape: tuple[int, int]
    padding: Array | None = None  # where the values are not part of the image
    rescale: Curve = unchanged
    window: Curve | None = None  # rescaled values to brightness from 0 to 1
    inverted: bool = False
    tags: Tags = field(default_factory=Tags)

    @classmethod
    def of(cls, pixels: Array) -> Self:
        """From grey or colour pixels. Those that are fully transparent, or no finite number, are padding."""
        values, padding = grey(pixels), None
        if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
            padding = pixels[..., -1] == 0
        if values.dtype.kind == "f":
            padding = ~np.isfinite(values) if padding is None else padding | ~np.isfinite(values)
        return cls(values, pixels.shape[:2], padding)

    def upright(self, orientation: object) -> Self:
        """Turned and mirrored as an EXIF or TIFF orientation asks."""
        transposed = orientation in (5, 6, 7, 8)
        down = -1 if orientation in (3, 4, 7, 8) else 1
        across = -1 if orientation in (2, 3, 6, 7) else 1

        def turn(array: Array) -> Array:
            return np.ascontiguousarray((array.T if transposed else array)[::down, ::across])

        shape = self.shape[::-1] if transposed else self.shape
        padding = None if self.padding is None else turn(self.padding)
        return replace(self, values=turn(self.values), shape=shape, padding=padding)

    def without_padding(self) -> Self:
        """Padding becomes the film's own black. This overwrites `values` where it may, to save a copy."""
        if self.padding is None or not self.padding.any():
            return replace(self, padding=None)
        film = self.values[::4, ::4][~self.padding[::4, ::4]]
        if not film.size:
            return replace(self, padding=None)
        values = self.values if self.values.flags.writeable else self.values.copy()
        np.copyto(values, film.max() if self.inverted else film.min(), where=self.padding)
        return replace(self, values=values, padding=None)


def grey(pixels: Array) -> Array:
    """Luminance, without any alpha channel."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] < 3:
        return pixels[..., 0]
    return grey_of(pixels, unchanged)


def grey_of(values: Array, to_rgb: Curve) -> Array:
    """A band at a time, since converting colours takes many times the memory of the result."""
    luminance = None
    for top in range(0, len(values), _BAND_ROWS):
        rgb = to_rgb(values[top : top + _BAND_ROWS])
        if rgb.dtype not in (np.uint8, np.uint16):
            rgb = rgb.astype(np.float32)
        if luminance is None:
            luminance = np.empty(values.shape[:2], rgb.dtype)
        conversion = cv2.COLOR_RGB2GRAY if rgb.shape[2] == 3 else cv2.COLOR_RGBA2GRAY
        luminance[top : top + _BAND_ROWS] = cv2.cvtColor(rgb, conversion)
    assert luminance is not None
    return luminance
