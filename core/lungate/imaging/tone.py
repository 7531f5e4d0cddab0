"""DICOM's two grey-scale steps: stored values to the modality's units, and those to brightness."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue

from lungate.arrays import Array
from lungate.imaging.tags import code

Curve = Callable[[Array], Array]


def modality_step(dataset: Dataset) -> Curve:
    if tables := dataset.get("ModalityLUTSequence"):
        return _table(dataset, tables[0], scaled=False)
    slope, intercept = _number(dataset, "RescaleSlope") or 1.0, _number(dataset, "RescaleIntercept") or 0.0
    return lambda values: values * slope + intercept


def voi_step(dataset: Dataset) -> Curve | None:
    """The first VOI table, or else the first window, or else nothing."""
    if (tables := dataset.get("VOILUTSequence")) and tables[0].get("LUTData") is not None:
        return _table(dataset, tables[0], scaled=True)
    middle, width = _number(dataset, "WindowCenter"), _number(dataset, "WindowWidth")
    if middle is None or width is None or width <= 0:
        return None
    function = code(dataset, "VOILUTFunction")
    if function == "SIGMOID":
        return lambda values: 0.5 + 0.5 * np.tanh(2 * (values - middle) / width)
    if function == "LINEAREXACT":
        return lambda values: np.clip((values - middle) / width + 0.5, 0, 1)
    return lambda values: np.clip((values - middle + 0.5) / max(width - 1, 1e-3) + 0.5, 0, 1)


def _table(dataset: Dataset, item: Dataset, *, scaled: bool) -> Curve:
    """Interpolated, because the values are averages by now, not whole numbers."""
    count, first, bits = item.LUTDescriptor
    entries = item.LUTData
    if isinstance(entries, bytes):
        order = ">" if dataset.original_encoding[1] is False else "<"
        entries = np.frombuffer(entries, "u1" if len(entries) == count else f"{order}u2")
    outputs = np.asarray(entries, np.float32)
    if scaled:
        outputs /= max(2**bits - 1, outputs.max())
    if first >= 2**15 and dataset.get("PixelRepresentation") == 1:
        first -= 2**16
    return lambda values: np.interp(values, first + np.arange(len(outputs)), outputs).astype(np.float32)


def _number(dataset: Dataset, keyword: str) -> float | None:
    """The first of a tag's numbers. One that is no number counts as absent."""
    try:
        value: Any = dataset.get(keyword)
        number = float(value[0] if isinstance(value, MultiValue) else value)
    except (TypeError, ValueError):
        return None
    return number if np.isfinite(number) else None
