"""Where the opacity lies. The map says which pixels are the most opaque, and the extent says how many of them count."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.image import SIZE
from lungate.pipeline.heat_maps import opacity_map
from lungate.pipeline.lungs import CROP, Lungs
from lungate.pipeline.networks import Tensor
from lungate.results.extent import FULL_LUNG, LEVELS, SIDES

_FAINT = 0.03  # on the map, from 0 to 1. Under this, readers seldom score a lung over half a point
_TIE_BREAK = 0.02


@dataclass(frozen=True)
class Region:
    """The opaque part of the lungs. The zones and the overlay both show it, so they agree with the extent."""

    mask: Array  # over the upright pixels
    zones: dict[str, float]


@dataclass(frozen=True)
class LungMap:
    """The opacity map, with the two lungs that it lies over."""

    heat: Array
    sides: tuple[Array, Array]  # the masks of the right lung and the left
    pixels: Array


def lung_map(lungs: Lungs, tensors: Sequence[Tensor]) -> LungMap:
    heat = opacity_map(lungs, tensors)
    assert heat is not None
    return LungMap(heat, _each_lung(lungs), lungs.pixels)


def located_extents(found: LungMap, right: float, left: float) -> tuple[float, float]:
    """A lung in which the map shows nothing is clear, as long as the other one accounts for the finding."""
    right_shows, left_shows = (not lung.any() or found.heat[lung].max() > _FAINT for lung in found.sides)
    if right and right_shows and not left_shows:
        return right, 0.0
    if left and left_shows and not right_shows:
        return 0.0, left
    return right, left


def opaque_region(found: LungMap, right: float, left: float) -> Region:
    # Where the map is level, the whiter lung comes first. Rounding would otherwise choose, and draw a grid.
    heat = found.heat + _TIE_BREAK * cv2.blur(found.pixels, (15, 15))
    mask, zones = np.zeros((SIZE, SIZE), bool), dict[str, float]()
    for side, lung, extent in zip(SIDES, found.sides, (right, left), strict=True):
        share = extent / FULL_LUNG
        if np.count_nonzero(lung) < len(LEVELS):  # no lung was found here, so its zones are all alike
            zones |= {f"{side}_{level}": share for level in LEVELS}
            continue
        values = heat[lung]  # from the top row down
        opaque = np.zeros(len(values), bool)
        if count := round(share * len(values)):
            opaque[np.argpartition(values, -count)[-count:]] = True
        mask[lung] = opaque
        for level, third in zip(LEVELS, np.array_split(opaque, len(LEVELS)), strict=True):
            zones[f"{side}_{level}"] = round(int(np.count_nonzero(third)) / len(third), 2)
    return Region(mask, zones)


def _each_lung(lungs: Lungs) -> tuple[Array, Array]:
    """The patient's right and left. Each lung goes whole to one side, since a tilted one crosses the middle."""
    middle = lungs.crop.to_picture[0] @ [(CROP - 1) / 2, 0, 1]
    inside = lungs.mask > 0.5
    outlines, _ = cv2.findContours(inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    on_right = [outline for outline in outlines if _centre(outline) < middle]
    if 0 < len(on_right) < len(outlines):
        is_right = cv2.drawContours(np.zeros((SIZE, SIZE), np.uint8), on_right, -1, (1,), cv2.FILLED).view(bool)
    else:  # the lungs touch, so only the middle can part them
        is_right = np.arange(SIZE) < middle
    return inside & is_right, inside & ~is_right


def _centre(outline: Array) -> float:
    """The column of its centre of mass."""
    moments = cv2.moments(outline)
    return moments["m10"] / moments["m00"] if moments["m00"] else float(outline[0, 0, 0])
