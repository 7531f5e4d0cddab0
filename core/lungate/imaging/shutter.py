"""Display shutters (DICOM PS3.3 C.7.6.11), which hide what lies outside the collimated field."""

import cv2
import numpy as np
from pydicom import Dataset

from lungate.arrays import Array
from lungate.imaging.tags import code, numbers

_EDGES = ("UpperHorizontal", "LeftVertical", "LowerHorizontal", "RightVertical")
_LEAST_VISIBLE = 0.01


def hidden_by_shutters(dataset: Dataset, shape: tuple[int, ...]) -> Array | None:
    """A mask of this shape, which may be a fraction of Rows and Columns. What any one shutter hides is hidden."""
    hidden = None
    scale = np.array([shape[0] / dataset.Rows, shape[1] / dataset.Columns])
    for outline in _outlines(dataset):
        points = np.rint((outline - 0.5) * scale - 0.5)  # DICOM counts rows and columns from 1
        outside = np.ones(shape, np.uint8)
        cv2.fillPoly(outside, [points[:, ::-1].clip(-(2**15), 2**15).astype(np.int32)], (0,))
        if outside[::4, ::4].mean() > 1 - _LEAST_VISIBLE:  # devices write zeros for a shutter that they do not use
            continue
        if hidden is not None:
            outside |= hidden
        hidden = outside
    return None if hidden is None else hidden.view(bool)


def _outlines(dataset: Dataset) -> list[Array]:
    """Each shutter as the rows and columns of a polygon. One that lacks a tag is left out."""
    shapes, outlines = code(dataset, "ShutterShape"), []
    if "RECTANGULAR" in shapes:
        edges = [number for edge in _EDGES for number in numbers(dataset, f"Shutter{edge}Edge")]
        if len(edges) == 4:
            top, left, bottom, right = edges
            outlines.append(np.array([(top, left), (top, right), (bottom, right), (bottom, left)]))
    if "CIRCULAR" in shapes:
        centre, radius = numbers(dataset, "CenterOfCircularShutter"), numbers(dataset, "RadiusOfCircularShutter")
        if len(centre) == 2 and radius:
            angles = np.linspace(0, 2 * np.pi, 256, endpoint=False)
            outlines.append(centre + radius[0] * np.column_stack([np.sin(angles), np.cos(angles)]))
    if "POLYGONAL" in shapes:
        vertices = numbers(dataset, "VerticesOfThePolygonalShutter")
        if len(vertices) >= 6 and len(vertices) % 2 == 0:
            outlines.append(np.reshape(vertices, (-1, 2)))
    return outlines
