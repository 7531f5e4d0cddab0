"""What another's graph takes and gives, held against its description. Each mismatch raises `Mismatch`."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx

from lungate.arrays import Array
from lungate.inference import selfcheck
from lungate.inference.runtime import load_onnxruntime
from lungate.releases.model import Input
from lungate_export.onnx.description import Description

_FLOATS = {onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE}
_SHAPE_ONLY = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze"}
_LINEAR = {"Gemm", "MatMul", "Add", "Conv", "LogSoftmax"}
_PROBES = 3


class Mismatch(Exception):
    pass


@dataclass(frozen=True)
class GraphInput:
    name: str
    element_type: int
    batch: int | None  # None where it is free
    channels_last: bool
    described: Input


@dataclass(frozen=True)
class GraphOutput:
    name: str  # of the tensor to read, which may lie before a last softmax or sigmoid
    width: int
    values: Literal["logits", "probabilities"]


def find_input(model: onnx.ModelProto, description: Description) -> GraphInput:
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    if len(inputs) != 1:
        raise Mismatch(f"the graph has {len(inputs)} inputs, and Lungate can give it only one, the picture")
    tensor = inputs[0].type.tensor_type
    if tensor.elem_type not in _FLOATS:
        raise Mismatch(f"the graph's input is {onnx.TensorProto.DataType.Name(tensor.elem_type)}, not floating point")
    shape = [dimension.dim_value if dimension.dim_value > 0 else None for dimension in tensor.shape.dim]
    if len(shape) != 4:
        raise Mismatch(f"the graph's input has {len(shape)} axes, not four: batch, channels, rows and columns")
    channels_last = shape[1] not in (1, 3) and shape[3] in (1, 3)
    channels, *size = (shape[3], *shape[1:3]) if channels_last else shape[1:]
    if channels not in (1, 3):
        raise Mismatch(f"the graph's input has {channels or 'any number of'} channels, not one or three")
    described = Input(
        reads=description.reads,
        size=_size(size, description),
        channels=1 if channels == 1 else 3,
        normalisation="fixed",
        mean=_by_channel("mean", description.mean, channels),
        std=_by_channel("std", description.std, channels),
    )
    return GraphInput(inputs[0].name, tensor.elem_type, shape[0], channels_last, described)


def _size(in_graph: list[int | None], description: Description) -> tuple[int, int]:
    rows, columns = in_graph
    if not description.size:
        if rows is None or columns is None:
            raise Mismatch("the graph takes any size, so give the one that it was trained at, as in size = 224")
        return rows, columns
    stated = description.size[0], description.size[-1]
    if rows not in (None, stated[0]) or columns not in (None, stated[1]):
        raise Mismatch(f"size is {stated[0]} x {stated[1]}, but the graph takes {rows} x {columns}")
    return stated


def _by_channel(key: str, values: tuple[float, ...], channels: int) -> tuple[float, ...]:
    if len(values) == 1:
        return values * channels
    if len(values) != channels:
        raise Mismatch(f"{key} has {len(values)} values, but the graph's input has {channels} channels")
    return values


def probes(described: Input) -> Array:
    """A few different made-up inputs."""
    noise = np.random.default_rng(0).normal(0, 0.5, (_PROBES, *described.shape))
    return (selfcheck.phantom(described.shape) + noise).astype(np.float32)


def open_session(model: onnx.ModelProto) -> Any:
    onnxruntime = load_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures are raised
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def run_probes(model: onnx.ModelProto, graph_input: GraphInput) -> dict[str, Array]:
    """Each output of the graph as it came, with a row for each probe."""
    images = probes(graph_input.described).astype(onnx.helper.tensor_dtype_to_np_dtype(graph_input.element_type))
    if graph_input.channels_last:
        images = images.transpose(0, 2, 3, 1)
    batch, rows = graph_input.batch or 1, []
    try:
        session = open_session(model)
        for image in images:
            rows.append(session.run(None, {graph_input.name: np.stack([image] * batch)}))
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise Mismatch(f"ONNX Runtime cannot run the graph: {error}") from error
    found = {}
    for output, values in zip(model.graph.output, zip(*rows, strict=True), strict=True):
        if isinstance(values[0], np.ndarray) and values[0].dtype.kind == "f" and values[0].size % batch == 0:
            with_batch = values[0].shape[:1] == (batch,)
            found[output.name] = np.stack([each[0] if with_batch else each for each in values]).astype(np.float64)
    return found


def find_output(model: onnx.ModelProto, description: Description, probed: dict[str, Array]) -> GraphOutput:
    name = _output_name(description, probed)
    values = probed[name].reshape(_PROBES, -1)
    if not np.isfinite(values).all():
        raise Mismatch(f"the output {name} is not a number")
    last = _last_operation(model, name)
    operation = last.op_type if last else ""
    exclusive = bool(description.classes) and values.shape[1] > 1
    if operation == "Softmax" and not exclusive:
        raise Mismatch("the graph ends in a softmax, so its outputs are classes, not findings")
    if operation == "Sigmoid" and exclusive:
        raise Mismatch("the graph ends in a sigmoid for each output, so they are findings, not classes")

    within_unit = bool(((values >= 0) & (values <= 1)).all())
    sums_to_one = bool(np.allclose(values.sum(1), 1, atol=5e-3))
    could_be_probabilities = within_unit and (sums_to_one or not exclusive)
    if last and operation in ("Softmax", "Sigmoid"):
        if description.values == "logits":
            raise Mismatch(f'values is "logits", but the graph ends in a {operation.lower()}')
        if not could_be_probabilities:
            raise Mismatch("the graph's softmax is not over its classes")
        return GraphOutput(last.input[0], values.shape[1], "logits")  # exact, where a probability may round to 1
    if description.values == "probabilities" and not could_be_probabilities:
        raise Mismatch(f'values is "probabilities", but those of {name} are not')
    if description.values:
        return GraphOutput(name, values.shape[1], description.values)
    if could_be_probabilities and exclusive:
        return GraphOutput(name, values.shape[1], "probabilities")
    if could_be_probabilities and operation not in _LINEAR:
        raise Mismatch(f'{name} could be either, so say values = "logits" or values = "probabilities"')
    return GraphOutput(name, values.shape[1], "logits")


def _output_name(description: Description, probed: dict[str, Array]) -> str:
    count = len(description.labels)
    widths = {name: values[0].size for name, values in probed.items()}
    if description.output:
        if description.output not in widths:
            raise Mismatch(f"the graph has no output called {description.output}. It has: {', '.join(widths)}")
        widths = {description.output: widths[description.output]}
    fitting = [name for name, width in widths.items() if width == count]
    if not fitting and len(description.classes) == 2:  # one number, for the second class against the first
        fitting = [name for name, width in widths.items() if width == 1]
    if not fitting:
        found = ", ".join(f"{name} has {width}" for name, width in widths.items()) or "it has no floating-point output"
        kind = "classes" if description.classes else "findings"
        raise Mismatch(f"it names {count} {kind}, but no output of the graph has {count} values: {found}")
    if len(fitting) > 1:
        raise Mismatch(f'several outputs would fit, so name one, as in output = "{fitting[0]}": {", ".join(fitting)}')
    return fitting[0]


def find_activation_map(description: Description, probed: dict[str, Array]) -> tuple[int, ...] | None:
    """The shape of the one that the description names, if it names one."""
    name, count = description.activation_map, len(description.labels)
    if name is None:
        return None
    if name not in probed or probed[name].ndim != 4 or probed[name].shape[1] != count:
        raise Mismatch(f"activation_map must name an output of {count} x rows x columns, and {name} is none")
    return probed[name].shape[1:]


def _last_operation(model: onnx.ModelProto, name: str) -> onnx.NodeProto | None:
    producers = {output: node for node in model.graph.node for output in node.output}
    node = producers.get(name)
    while node and node.op_type in _SHAPE_ONLY:
        node = producers.get(node.input[0])
    return node
