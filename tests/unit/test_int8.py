"""Training for int8, quantising, and the way back to floats."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from lungate.inference.local import Session
from lungate_export.onnx.from_pytorch import to_onnx
from lungate_export.optimise.float_form import float_form
from lungate_export.optimise.quantiser import quantise
from lungate_training.engine import quantisation
from lungate_training.models.blocks import conv


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second, self.head = conv(1, 8), conv(8, 8), nn.Conv2d(8, 2, 1)
        self.second[2] = nn.ReLU6()
        self.second[1].weight.data = 4 * torch.randn(8)

    def forward(self, image):
        features = self.first(image)
        return self.head(features + self.second(features)).mean((2, 3))


def test_learning_under_rounding_changes_the_answer_a_little_and_the_weights_not_at_all():
    model, images = Small().eval(), torch.randn(4, 1, 16, 16)
    before, exact = model(images), model.first[0].weight.clone()
    with quantisation.as_in_int8(model):
        rounded = model(images)
        rounded.sum().backward()
    assert 0 < (rounded - before).abs().max() < 0.05
    assert model.first[0].weight.grad.abs().min() > 0
    assert torch.equal(model.first[0].weight, exact)
    assert torch.equal(model(images), before)


def test_the_float_form_of_an_int8_graph_is_the_network_that_was_trained_for_it(tmp_path):
    model, images = Small().eval(), np.random.default_rng(0).normal(size=(8, 1, 16, 16)).astype(np.float32)
    quantisation.round_weights(model)
    onnx.save(to_onnx(model, (1, 16, 16), ["score"]), tmp_path / "trained.onnx")
    quantised = onnx.load_from_string(quantise(tmp_path / "trained.onnx", images, exact=["score"]))
    floats = float_form(quantised)
    onnx.checker.check_model(floats, full_check=True)
    assert "QuantizeLinear" in {node.op_type for node in quantised.graph.node}
    assert not any("Linear" in node.op_type for node in floats.graph.node)

    for graph, tolerance in ((quantised, 0.02), (floats, 0.001)):
        onnx.save(graph, tmp_path / "graph.onnx")
        found = np.stack([Session(tmp_path / "graph.onnx")(image)["score"] for image in images])
        assert found == pytest.approx(model(torch.from_numpy(images)).detach().numpy(), abs=tolerance)


@pytest.mark.parametrize(("float_share", "in_floats"), [(0, 1), (0.3, 3), (0.5, 5)])
def test_the_first_layers_stay_in_floats(float_share, in_floats, tmp_path):
    layers = [layer for _ in range(10) for layer in (torch.nn.Conv2d(1, 1, 3, padding=1), torch.nn.ReLU())]
    onnx.save(to_onnx(torch.nn.Sequential(*layers).eval(), (1, 16, 16), ["map"]), tmp_path / "deep.onnx")
    images = np.random.default_rng(0).normal(size=(4, 1, 16, 16)).astype(np.float32)
    graph = onnx.load_from_string(quantise(tmp_path / "deep.onnx", images, float_share=float_share)).graph
    floats = {each.name for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT}
    weights = [node.input[1] in floats for node in graph.node if node.op_type == "Conv"]
    assert weights == [True] * in_floats + [False] * (10 - in_floats)
