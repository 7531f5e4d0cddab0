"""Another's graph inside one of Lungate's form, so that nothing after export need know the difference.

That form takes `image`, as float32 with the channels first and a free batch axis, and gives `logits`.
"""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper

from lungate.inference.backend import INPUT
from lungate_export.onnx.signature import GraphInput, GraphOutput

LOGITS, ACTIVATION = "logits", "activation"
LEAST_OPSET = 9  # for Scan. The other operators here have not changed their form since
_THEIRS = "model/"  # before each of their names, so that none can be one of ours
_TINY = 1e-30  # a probability of 0 has no logarithm


class _Nodes(list[onnx.NodeProto]):
    def add(self, operation: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        """Returns the name of the node's output."""
        name = name or f"{operation}_{len(self)}"
        self.append(helper.make_node(operation, inputs, [name], **attributes))
        return name

    def constant(self, values: Any, dtype: type = np.int64) -> str:
        return self.add("Constant", value=onnx.numpy_helper.from_array(np.array(values, dtype)))


def wrap(
    model: onnx.ModelProto,
    graph_input: GraphInput,
    output: GraphOutput,
    labels: int,
    exclusive: bool,
    activation: tuple[str, tuple[int, ...]] | None,
    *,
    one_at_a_time: bool,
) -> onnx.ModelProto:
    """`exclusive` labels are classes. `one_at_a_time` is for a graph that cannot take a batch of any size."""
    theirs, nodes = compose.add_prefix_graph(model.graph, _THEIRS), _Nodes()
    shape = graph_input.described.shape
    image = INPUT
    if one_at_a_time:  # their whole batch is filled with the one film
        image = nodes.add("Expand", "film", nodes.constant([graph_input.batch or 1, *shape]))
    if graph_input.channels_last:
        image = nodes.add("Transpose", image, perm=[0, 2, 3, 1])
    nodes.add("Cast", image, to=graph_input.element_type, name=_THEIRS + graph_input.name)
    remove_notes(theirs)
    nodes += theirs.node

    values = _as_float(nodes, output.name, (output.width,))
    results: dict[str, tuple[str, tuple[int, ...]]] = {
        LOGITS: (_as_logits(nodes, values, output, labels, exclusive), (labels,))
    }
    if activation:
        results[ACTIVATION] = _as_float(nodes, *activation), activation[1]
    outputs = [_float_tensor(name, "batch", *result_shape) for name, (_, result_shape) in results.items()]

    if one_at_a_time:
        firsts = [
            _float_tensor(nodes.add("Gather", tensor, nodes.constant(0), axis=0), *result_shape)
            for tensor, result_shape in results.values()
        ]
        body = helper.make_graph(nodes, "one film", [_float_tensor("film", *shape)], firsts, theirs.initializer)
        scan = helper.make_node("Scan", [INPUT], list(results), body=body, num_scan_inputs=1)
        graph = helper.make_graph([scan], "imported", [_float_tensor(INPUT, "batch", *shape)], outputs)
    else:
        for name, (tensor, _) in results.items():
            nodes.add("Identity", tensor, name=name)
        graph = helper.make_graph(
            nodes, "imported", [_float_tensor(INPUT, "batch", *shape)], outputs, theirs.initializer
        )
    # Before version 4, weights had to be listed among the inputs.
    version = max(model.ir_version, 4)
    return helper.make_model(graph, opset_imports=model.opset_import, functions=model.functions, ir_version=version)


def remove_notes(graph: onnx.GraphProto) -> None:
    """Exporters note the source file behind each node, paths and all."""
    parts: list[Any] = [graph, *graph.node, *graph.initializer, *graph.value_info]
    for part in parts:
        del part.metadata_props[:]
        part.ClearField("doc_string")


def _as_float(nodes: _Nodes, name: str, shape: tuple[int, ...]) -> str:
    values = nodes.add("Cast", _THEIRS + name, to=TensorProto.FLOAT)
    return nodes.add("Reshape", values, nodes.constant([-1, *shape]))


def _as_logits(nodes: _Nodes, values: str, output: GraphOutput, labels: int, exclusive: bool) -> str:
    def log(probabilities: str) -> str:
        return nodes.add("Log", nodes.add("Max", probabilities, nodes.constant(_TINY, np.float32)))

    if output.values == "probabilities" and exclusive and output.width > 1:
        values = log(values)
    elif output.values == "probabilities":
        values = nodes.add("Sub", log(values), log(nodes.add("Sub", nodes.constant(1, np.float32), values)))
    if output.width < labels:  # one number for two classes: the first one's logit is 0
        values = nodes.add("Mul", values, nodes.constant([0, 1], np.float32))
    return values


def _float_tensor(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
