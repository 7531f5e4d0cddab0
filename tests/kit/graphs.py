"""Small ONNX classifiers, in the forms that other people's exporters write."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def weights(channels, labels):
    return np.random.default_rng(0).normal(0, 2, (channels, labels))


def linear(
    labels=2, *, shape=("n", 3, 24, 24), last=(), channels_last=False, dtype=TensorProto.FLOAT, opset=17, flatten_to=-1
):
    """Its logits are each channel's mean times `weights`. `last` are operators to end in."""
    channels = shape[-1] if channels_last else shape[1]
    kind = helper.tensor_dtype_to_np_dtype(dtype)
    constants = [
        numpy_helper.from_array(weights(channels, labels).astype(kind), "weights"),
        numpy_helper.from_array(np.array([flatten_to, channels]), "flat"),
    ]
    nodes = [  # named as Lungate's own tensors are, which must not matter
        helper.make_node("ReduceMean", ["pixels"], ["image"], axes=[1, 2] if channels_last else [2, 3]),
        helper.make_node("Reshape", ["image", "flat"], ["film"]),
        helper.make_node("MatMul", ["film", "weights"], ["logits"]),
    ]
    for operator in last:
        nodes.append(helper.make_node(operator, nodes[-1].output, [f"{operator}{len(nodes)}"]))
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info("pixels", dtype, shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], dtype, [shape[0], labels])],
        constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def save(file, model, description):
    onnx.save(model, file)
    file.with_suffix(".toml").write_text(description)
    return file
