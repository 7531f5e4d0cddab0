"""A decoded film, small enough to pass between processes."""

from dataclasses import dataclass, field

import numpy as np

from lungate.arrays import Array

SIZE = 256


@dataclass(frozen=True)
class Tags:
    """What a DICOM file says of itself. All are empty for PNG and JPEG."""

    instance_uid: str = ""
    study_uid: str = ""
    patient: str = field(default="", repr=False)
    age: float | None = None
    sex: str = ""
    view: str = ""


@dataclass(frozen=True)
class GreyImage:
    """The film without its border, as SIZE x SIZE float32 from 0 (black, air) to 1 (white, bone)."""

    pixels: Array
    shape: tuple[int, int]  # rows and columns of the whole picture
    box: tuple[float, float, float, float]  # top, left, bottom and right of `pixels` in it, from 0 to 1
    tags: Tags = Tags()
    warnings: tuple[str, ...] = ()
    preview: Array | None = None  # the whole picture in 8 bits and in its proportions, for people
    detail: Array | None = None  # `pixels` at a larger size, for a model that reads more than SIZE

    def at_least(self, size: int) -> Array:
        return self.detail if size > SIZE and self.detail is not None else self.pixels

    def window(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """Where `pixels` lie in a copy of the whole picture that has this shape."""
        top, left, bottom, right = (round(edge * side) for edge, side in zip(self.box, shape[:2] * 2, strict=True))
        return np.s_[top : max(bottom, top + 1), left : max(right, left + 1)]

    def view_shape(self) -> tuple[int, int]:
        return view_shape(self.shape)


def view_shape(shape: tuple[int, int]) -> tuple[int, int]:
    """The shape of previews, masks and overlays: the picture's proportions, with a long side of 512 to 1,024."""
    scale = min(max(*shape, 512), 1024) / max(shape)
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))
