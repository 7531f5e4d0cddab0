"""DICOM's two grey-scale steps: stored values to the modality's units, and those to brightness."""

import numpy as np
from pydicom import Dataset

from lungate.arrays import Array
from lungate.imaging.frame import Curve
from lungate.imaging.tags import code, numbers, value


def modality_step(dataset: Dataset) -> Curve:
    if table := _table(dataset, "ModalityLUTSequence", scaled=False):
        return table
    slope, intercept = _number(dataset, "RescaleSlope") or 1.0, _number(dataset, "RescaleIntercept") or 0.0
    return lambda values: values * slope + intercept


def voi_step(dataset: Dataset) -> Curve | None:
    """The first VOI table, or else the first window, or else nothing."""
    if table := _table(dataset, "VOILUTSequence", scaled=True):
        return table
    middle, width = _number(dataset, "WindowCenter"), _number(dataset, "WindowWidth")
    if middle is None or width is None or width <= 0:
        return None
    function = code(dataset, "VOILUTFunction")
    if function == "SIGMOID":
        return lambda values: 0.5 + 0.5 * np.tanh(2 * (values - middle) / width)
    if function == "LINEAREXACT":
        return lambda values: np.clip((values - middle) / width + 0.5, 0, 1)
    return lambda values: np.clip((values - middle + 0.5) / max(width - 1, 1e-3) + 0.5, 0, 1)


def lookup_table(dataset: Dataset, keyword: str) -> tuple[int, int, Array] | None:
    """The sequence's first table, if it is whole: the first value that it maps, the bits of its entries, and those."""
    items = value(dataset, keyword)
    if not items:
        return None
    descriptor, entries = numbers(items[0], "LUTDescriptor"), value(items[0], "LUTData")
    if len(descriptor) != 3 or not entries:
        return None
    count, first, bits = map(int, descriptor)
    if isinstance(entries, bytes):
        order = ">" if dataset.original_encoding[1] is False else "<"
        entries = np.frombuffer(entries, "u1" if len(entries) == count else f"{order}u2")
    if first >= 2**15 and dataset.get("PixelRepresentation") == 1:
        first -= 2**16
    return first, bits, np.asarray(entries, np.float32)


def _table(dataset: Dataset, keyword: str, *, scaled: bool) -> Curve | None:
    """It is interpolated, because the values are averages by now."""
    if not (table := lookup_table(dataset, keyword)):
        return None
    first, bits, outputs = table
    if scaled:
        outputs /= max(2**bits - 1, outputs.max())
    return lambda values: np.interp(values, first + np.arange(len(outputs)), outputs).astype(np.float32)


def _number(dataset: Dataset, keyword: str) -> float | None:
    return next(iter(numbers(dataset, keyword)), None)
