"""A decoded film, small enough to pass between processes."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate.results.acquisition import Acquisition
from lungate.results.notices import Notice

SIZE = 256
DETAIL = 1024, 1024  # the size of the copy from which a film is cut, if it is a small part of its picture
Box = tuple[float, float, float, float]  # top, left, bottom and right, from 0 to 1


@dataclass(frozen=True)
class Tags:
    """What a DICOM file says of itself. All are empty for other formats."""

    instance_uid: str = ""
    study_uid: str = ""
    patient: str = field(default="", repr=False)
    age: float | None = None  # in years: Patient's Age, or else from the birth date
    sex: str = ""
    view: str = ""
    age_by_dates: float | None = None  # from the birth date alone
    age_unreadable: bool = False  # Patient's Age or the birth date holds something that makes no sense
    other_part: str = ""  # Body Part Examined, if it is known to be no chest
    other_view: str = ""  # View Position, if it is known to be not frontal
    acquisition: Acquisition = field(default_factory=Acquisition)


@dataclass(frozen=True)
class GreyImage:
    """The film without its border, as SIZE x SIZE float32 from 0 (black, air) to 1 (white, bone)."""

    pixels: Array
    shape: tuple[int, int]  # rows and columns of the whole image
    box: Box  # of `pixels` in it
    tags: Tags = Tags()
    notices: tuple[Notice, ...] = ()
    preview: Array | None = None  # the whole image in 8 bits and in its proportions, for people
    # The same at the sizes that some models ask for. An 8-bit file keeps its own grey levels there, over 255.
    resized: dict[tuple[int, int], Array] = field(default_factory=dict)

    def window(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """Where `pixels` lie in a copy of the whole image that has this shape."""
        return _window(self.box, shape)

    def part(self, box: Box) -> Self:
        """The same image, whose film is now this box of `pixels`."""

        def cut(pixels: Array, size: tuple[int, int]) -> Array:
            return resize(pixels[_window(box, pixels.shape)], size)

        pixels = cut(self.resized.get(DETAIL, self.pixels), (SIZE, SIZE))
        pixels = (pixels - pixels.min()) / (np.ptp(pixels) + np.float32(1e-9))
        resized = {size: cut(self.resized.get(DETAIL, copy), size) for size, copy in self.resized.items()}
        top, left, bottom, right = self.box
        down, across = np.interp(box[::2], [0, 1], [top, bottom]), np.interp(box[1::2], [0, 1], [left, right])
        in_whole = float(down[0]), float(across[0]), float(down[1]), float(across[1])
        return replace(self, pixels=pixels, box=in_whole, resized=resized)

    def view_shape(self) -> tuple[int, int]:
        return view_shape(self.shape)


def _window(box: Box, shape: tuple[int, ...]) -> tuple[slice, slice]:
    top, left, bottom, right = (round(edge * side) for edge, side in zip(box, shape[:2] * 2, strict=True))
    return np.s_[top : max(bottom, top + 1), left : max(right, left + 1)]


def view_shape(shape: tuple[int, int]) -> tuple[int, int]:
    """The shape of previews, masks and overlays: the image's proportions, with a long side of 512 to 1,024."""
    scale = min(max(*shape, 512), 1024) / max(shape)
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))
