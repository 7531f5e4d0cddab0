"""A manifest's labels of lung opacity: how much of each lung it fills, and boxes around it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate.imaging.image import SIZE, GreyImage
from lungate.results.extent import FULL_LUNG
from lungate.tables.cells import number

OPACITY_COLUMNS = ("right_extent", "left_extent", "total_extent", "opacity_boxes")
_ROUNDING = 0.011  # how far numbers that were rounded to two places may fail to add up


class Box(NamedTuple):
    """In fractions of the picture as it is stored, from its top left corner."""

    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class OpacityLabels:
    """The sides are the patient's. An extent that is not known is None."""

    right: float | None = None
    left: float | None = None
    total: float | None = None
    boxes: tuple[Box, ...] = ()

    @property
    def has_sides(self) -> bool:
        return self.right is not None

    @property
    def shows_opacity(self) -> bool:
        return bool(self.boxes or self.total)

    def draw_boxes(self, image: GreyImage) -> Array:
        """1 inside the boxes and 0 outside, over `image.pixels`."""
        side = 2 * SIZE
        whole = np.zeros((side, side), np.uint8)
        for box in self.boxes:
            left, top, width, height = (round(side * fraction) for fraction in box)
            whole[top : top + height, left : left + width] = 1
        return resize(whole[image.window(whole.shape)], (SIZE, SIZE))


def parse_labels(cells: Mapping[str, str]) -> OpacityLabels:
    """From a row's cells in `OPACITY_COLUMNS`, which are empty where unknown. Raises `ValueError` for a bad one."""
    right, left = (_extent(cells, name, FULL_LUNG) for name in ("right_extent", "left_extent"))
    total = _extent(cells, "total_extent", 2 * FULL_LUNG)
    if right is not None and left is not None:
        if total is not None and abs(total - right - left) > _ROUNDING:
            raise ValueError("total_extent is not the sum of right_extent and left_extent")
        total = right + left
    elif right is not None or left is not None:
        raise ValueError("only one lung has an extent: give both, with 0 for a clear lung")
    boxes = tuple(_box(text.strip()) for text in cells["opacity_boxes"].split(";") if text.strip())
    return OpacityLabels(right, left, total, boxes)


def _extent(cells: Mapping[str, str], name: str, most: int) -> float | None:
    if not cells[name]:
        return None
    extent = number(cells[name])
    if extent is None or not 0 <= extent <= most:
        raise ValueError(f"{name} is {cells[name]!r}, and must be a number from 0 to {most}, or blank")
    return extent


def _box(text: str) -> Box:
    words = text.split()
    numbers = [value for word in words if (value := number(word)) is not None]
    if len(words) != 4 or len(numbers) != 4:
        raise ValueError(f"the box {text!r} is not four numbers with spaces between them: x y width height")
    box = Box(*numbers)
    is_inside = min(box.x, box.y) >= 0 and max(box.x + box.width, box.y + box.height) <= 1 + _ROUNDING
    if min(box.width, box.height) <= 0 or not is_inside:
        raise ValueError(f"the box {text!r} is empty or leaves the picture: give fractions from 0 to 1, not pixels")
    return box
