"""One ONNX graph in int8."""

import io
import tempfile
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import onnx

from lungate.arrays import Array
from lungate.inference.backend import INPUT
from lungate.inference.runtime import load_onnxruntime

_WEIGHTED = ["Conv", "Gemm", "MatMul"]
_QUANTISED = [*_WEIGHTED, "Add", "Clip", "Concat", "MaxPool", "Relu", "Resize"]  # pooled means are kept exact
_RANGES = {
    "CalibPercentile": 99.999,  # clipping the few outliers leaves finer steps for all the other values
    "CalibTensorRangeSymmetric": False,
    "CalibStridedMinMax": 1,  # one image at a time, or every layer's output for every image would be held at once
}


def quantise(file: Path, images: Sequence[Array], exact: Collection[str] = (), float_share: float = 0) -> bytes:
    """Fixed ranges give one answer in any batch. 7-bit weights cannot overflow on a processor without VNNI.

    The last layer before each of the `exact` outputs stays in fp32, so that a score does not move in 255 steps. So does
    the first `float_share` of the layers, whose rounding all the others would magnify, and always the very first.
    """
    quantization = load_onnxruntime("onnxruntime.quantization")
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):  # the calibrator prints its progress
        prepared, done = Path(folder, "prepared.onnx"), Path(folder, "int8.onnx")
        quantization.quant_pre_process(file, prepared, skip_symbolic_shape=True)
        graph = onnx.load(prepared).graph
        quantization.quantize_static(
            prepared,
            done,
            _Feeds(images),
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=_QUANTISED,
            nodes_to_exclude=[*_first_layers(graph, float_share), *_last_layers(graph, exact)],
            calibrate_method=quantization.CalibrationMethod.Percentile,
            extra_options=dict(_RANGES),
        )
        return done.read_bytes()


class _Feeds:
    """The images, as ONNX Runtime's calibrator asks for them."""

    def __init__(self, images: Sequence[Array]) -> None:
        self._all = [{INPUT: image[None]} for image in images]
        self._next = iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def set_range(self, start_index: int, end_index: int) -> None:
        self._next = iter(self._all[start_index:end_index])

    def get_next(self) -> Any:
        return next(self._next, None)


def _first_layers(graph: onnx.GraphProto, share: float) -> list[str]:
    """The names of the nodes before the first that has weights and is to be rounded."""
    weighted = [at for at, node in enumerate(graph.node) if node.op_type in _WEIGHTED]
    if len(weighted) < 2:
        return []
    first_rounded = weighted[max(1, round(share * len(weighted)))]
    return [node.name for node in graph.node[:first_rounded]]


def _last_layers(graph: onnx.GraphProto, outputs: Collection[str]) -> list[str]:
    """The names of the nodes from these outputs back to the nearest that have weights."""
    needed, names = set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            names.append(node.name)
            if node.op_type not in _WEIGHTED:
                needed.update(node.input)
    return names
