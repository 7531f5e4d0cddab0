"""Runs an ONNX graph's weights in eager PyTorch, so that contender A needs nothing but the release.

Batch normalisation is already folded into those weights, which makes this faster than the model as it was trained.
"""

import onnx
import torch
from torch.nn import functional as f


def _convolve(x, weight, bias=None, *, strides, pads, dilations, group, **_):
    return f.conv2d(x, weight, bias, strides, pads[:2], dilations, group)


OPERATORS = {
    "Conv": _convolve,
    "ConvTranspose": lambda x, weight, bias=None, *, strides, pads, **_: f.conv_transpose2d(
        x, weight, bias, strides, pads[:2]
    ),
    "BatchNormalization": lambda x, scale, bias, mean, var, *, epsilon, **_: f.batch_norm(
        x, mean, var, scale, bias, eps=epsilon
    ),
    "Gemm": lambda x, weight, bias, **_: f.linear(x, weight, bias),
    "AveragePool": lambda x, *, kernel_shape, strides, pads, **_: f.avg_pool2d(x, kernel_shape, strides, pads[:2]),
    "Resize": lambda x, *_, **__: f.interpolate(x, scale_factor=2.0),
    "ReduceMean": lambda x, axes, *, keepdims, **_: x.mean(axes.tolist(), bool(keepdims)),
    "ReduceSum": lambda x, axes, *, keepdims, **_: x.sum(axes.tolist(), bool(keepdims)),
    "Reshape": lambda x, shape, **_: x.reshape(shape.tolist()),
    "Pad": lambda x, pads, *_, **__: f.pad(x, [int(pads[1]), int(pads[3])]),
    "ReduceLogSumExp": lambda x, axes, *, keepdims, **_: x.logsumexp(axes.tolist(), bool(keepdims)),
    "Clip": lambda x, low, high: x.clamp_(float(low), float(high)),
    "Identity": lambda x: x,
    "Unsqueeze": lambda x, axes: x.unsqueeze(int(axes)),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "LeakyRelu": lambda x, *, alpha: f.leaky_relu(x, alpha),
    "Relu": torch.relu,
    "Tanh": torch.tanh,
    "Abs": torch.abs,
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
}


class TorchGraph:
    def __init__(self, file):
        graph = onnx.load(file).graph
        self.weights = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in graph.initializer}
        for name, weight in self.weights.items():
            if weight.ndim == 4:
                self.weights[name] = weight.contiguous(memory_format=torch.channels_last)  # as PyTorch's guide advises
        self.outputs = [output.name for output in graph.output]
        self.steps = [
            (
                OPERATORS[node.op_type],
                list(node.input),
                node.output[0],
                {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute},
            )
            for node in graph.node
        ]

    @torch.inference_mode()
    def __call__(self, image):
        values = self.weights | {"image": torch.from_numpy(image[None])}
        for operator, inputs, output, attributes in self.steps:
            values[output] = operator(*map(values.get, inputs), **attributes)
        return {name: values[name][0].contiguous().numpy() for name in self.outputs}
