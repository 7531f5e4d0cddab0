"""Where the opacity lies. The map says which pixels are the most opaque, and the extent says how many of them count."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lungate.arrays import Array
from lungate.imaging.image import SIZE
from lungate.pipeline.heat_maps import opacity_map
from lungate.pipeline.lungs import CROP, Lungs
from lungate.pipeline.networks import Tensor
from lungate.results.extent import FULL_LUNG, LEVELS, SIDES


@dataclass(frozen=True)
class Region:
    """The opaque part of the lungs. The zones and the overlay both show it, so they agree with the extent."""

    mask: Array  # over the upright pixels
    zones: dict[str, float]


def opaque_region(lungs: Lungs, tensors: Sequence[Tensor], right: float, left: float) -> Region:
    heat = opacity_map(lungs, tensors)
    assert heat is not None
    mask, zones = np.zeros((SIZE, SIZE), bool), dict[str, float]()
    for side, lung, extent in zip(SIDES, _each_lung(lungs), (right, left), strict=True):
        share = extent / FULL_LUNG
        if lung.sum() < len(LEVELS):  # the segmenter found no lung here, so no zone can be told from another
            zones |= {f"{side}_{level}": share for level in LEVELS}
            continue
        values = heat[lung]  # from the top row down
        opaque = np.zeros(len(values), bool)
        opaque[np.argsort(-values)[: round(share * len(values))]] = True
        mask[lung] = opaque
        for level, third in zip(LEVELS, np.array_split(opaque, len(LEVELS)), strict=True):
            zones[f"{side}_{level}"] = round(float(third.mean()), 2)
    return Region(mask, zones)


def _each_lung(lungs: Lungs) -> tuple[Array, Array]:
    """The patient's right and left, parted down the middle of the box around both."""
    middle = lungs.crop.to_picture[0] @ [(CROP - 1) / 2, 0, 1]
    inside, is_right = lungs.mask > 0.5, np.arange(SIZE) < middle
    return inside & is_right, inside & ~is_right
