"""An int8 graph without its rounding, for GPUs and TensorRT. It has the very weights of the int8 one."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lungate.arrays import Array


def float_form(quantised: onnx.ModelProto) -> onnx.ModelProto:
    """For a graph from `quantise`, in which each rounding is a QuantizeLinear followed by a DequantizeLinear."""
    model = onnx.ModelProto()
    model.CopyFrom(quantised)
    constants = {each.name: numpy_helper.to_array(each) for each in quantised.graph.initializer}
    unrounded = {node.output[0]: node.input[0] for node in quantised.graph.node if node.op_type == "QuantizeLinear"}
    computed = {node.output[0] for node in quantised.graph.node if node.op_type in ("Conv", "Gemm", "Add")}
    nodes = []
    for node in quantised.graph.node:
        if node.op_type == "DequantizeLinear":
            source, (scale, zero), output = node.input[0], (constants[name] for name in node.input[1:]), node.output[0]
            if source in constants:
                axis = next((each.i for each in node.attribute if each.name == "axis"), 1)
                constants[output] = _dequantised(constants[source], scale, zero, axis)
            elif zero == 0 and unrounded[source] in computed:
                # The quantiser drops a ReLU or a ReLU6, because a range that starts at 0 does its work.
                constants |= {f"{output}_min": np.zeros((), np.float32), f"{output}_max": np.array(255 * scale)}
                nodes.append(helper.make_node("Clip", [unrounded[source], f"{output}_min", f"{output}_max"], [output]))
            else:
                nodes.append(helper.make_node("Identity", [unrounded[source]], [output]))
        elif node.op_type != "QuantizeLinear":
            nodes.append(node)

    used = {name for node in nodes for name in node.input}
    for field in ("node", "initializer", "value_info"):
        model.graph.ClearField(field)
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(numpy_helper.from_array(constants[name], name) for name in constants if name in used)
    return model


def _dequantised(levels: Array, scale: Array, zero: Array, axis: int) -> Array:
    shape = [-1 if at == axis and scale.size > 1 else 1 for at in range(levels.ndim)]
    return (levels.astype(np.float32) - zero.reshape(shape).astype(np.float32)) * scale.reshape(shape)
