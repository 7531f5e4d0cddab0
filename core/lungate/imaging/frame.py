"""What a file's reader hands on: stored values, and how to show them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.image import Tags


@dataclass(frozen=True)
class Frame:
    values: Array  # one grey channel, perhaps at a fraction of `shape`
    shape: tuple[int, int]
    padding: Array | None = None  # where the values are not picture
    rescale: Callable[[Array], Array] = lambda values: values
    window: Callable[[Array], Array] | None = None  # rescaled values to brightness from 0 to 1
    inverted: bool = False
    tags: Tags = field(default_factory=Tags)


def grey(pixels: Array) -> Array:
    """Luminance, without any alpha channel."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] < 3:
        return pixels[..., 0]
    if pixels.dtype not in (np.uint8, np.uint16):
        pixels = pixels.astype(np.float32)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY if pixels.shape[2] == 3 else cv2.COLOR_RGBA2GRAY)
