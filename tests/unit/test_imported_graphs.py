"""Another's ONNX file, in each form that it may come in, against its description."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from lungate.errors import LungateError
from lungate.inference.runtime import load_onnxruntime
from lungate_export.onnx.imported import read_onnx
from tests.kit import graphs

CLASSES, FINDINGS = 'classes = ["Negative", "COVID-19"]\n', 'findings = ["Effusion", "Mass"]\n'

FORMS = {
    "free batch": ({}, CLASSES),
    "batch of 1": ({"shape": (1, 3, 24, 24), "flatten_to": 1}, CLASSES),
    "batch of 4": ({"shape": (4, 3, 24, 24), "flatten_to": 4}, CLASSES),
    "batch that only claims to be free": ({"flatten_to": 1}, CLASSES),
    "one channel, not square": ({"shape": ("n", 1, 300, 200)}, CLASSES + "mean = 0.5\nstd = 0.25"),
    "channels last": ({"shape": ("n", 24, 32, 3), "channels_last": True}, CLASSES),
    "any size": ({"shape": ("n", 3, "rows", "columns")}, CLASSES + "size = 40"),
    "float64": ({"dtype": TensorProto.DOUBLE}, CLASSES),
    "old opset": ({"opset": 9, "shape": (1, 3, 24, 24)}, CLASSES),
    "softmax": ({"last": ["Softmax", "Identity"]}, CLASSES),
    "log softmax": ({"last": ["LogSoftmax"]}, CLASSES),
    "probabilities by another way": ({"last": ["LogSoftmax", "Exp"]}, CLASSES),
    "one logit for two classes": ({"labels": 1}, CLASSES),
    "one probability for two classes": ({"labels": 1, "last": ["Sigmoid"]}, CLASSES),
    "findings": ({}, FINDINGS),
    "findings after a sigmoid": ({"last": ["Sigmoid"], "shape": (1, 3, 24, 24)}, FINDINGS),
    "stated probabilities": ({"last": ["Sigmoid", "Abs"]}, FINDINGS + 'values = "probabilities"'),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_its_own_logits_in_any_batch(form, tmp_path):
    options, description = FORMS[form]
    imported = read_onnx(graphs.save(tmp_path / "My model.v2.onnx", graphs.linear(**options), description))
    shape, graph = imported.entry.input.shape, imported.make_graph()
    onnx.checker.check_model(onnx.load_from_string(graph), full_check=True)
    images = np.random.default_rng(1).normal(0, 0.5, (5, shape[0], 1, 1)) * np.ones(shape)
    (found,) = load_onnxruntime().InferenceSession(graph).run(["logits"], {"image": images.astype(np.float32)})
    expected = images.mean((2, 3)) @ graphs.weights(shape[0], options.get("labels", 2))
    if "classes" in description:  # only their difference means anything
        found, expected = np.diff(found), expected if options.get("labels") == 1 else np.diff(expected)
    assert found == pytest.approx(expected, abs=1e-3)
    assert imported.entry.name == "My_model_v2"
    assert imported.entry.outputs["logits"].labels in [("negative", "covid"), ("Effusion", "Mass")]


def with_second_output(model):
    model.graph.node.append(helper.make_node("Neg", ["logits"], ["other"]))
    model.graph.output.append(helper.make_tensor_value_info("other", TensorProto.FLOAT, ["n", 2]))
    return model


def with_second_input(model):
    model.graph.input.append(helper.make_tensor_value_info("age", TensorProto.FLOAT, ["n"]))
    return model


MISMATCHES = {
    "names 3 classes, but no output of the graph has 3 values": (graphs.linear(), 'classes = ["a", "b", "c"]'),
    "mean has 3 values, but the graph's input has 1": (
        graphs.linear(shape=("n", 1, 8, 8)),
        CLASSES + "mean = [0, 0, 0]",
    ),
    "has 2 channels": (graphs.linear(shape=("n", 2, 8, 8)), CLASSES),
    "takes any size": (graphs.linear(shape=("n", 3, "rows", "columns")), CLASSES),
    "the graph takes 24 x 24": (graphs.linear(), CLASSES + "size = 224"),
    "ends in a softmax, so its outputs are classes": (graphs.linear(last=["Softmax"]), FINDINGS),
    "they are findings, not classes": (graphs.linear(last=["Sigmoid"]), CLASSES),
    "could be either": (graphs.linear(last=["Sigmoid", "Abs"]), FINDINGS),
    "but those of logits are not": (graphs.linear(), CLASSES + 'values = "probabilities"'),
    "several outputs would fit": (with_second_output(graphs.linear()), CLASSES),
    "no output called scores": (graphs.linear(), CLASSES + 'output = "scores"'),
    "activation_map must name": (graphs.linear(), CLASSES + 'activation_map = "logits"'),
    "has 2 inputs": (with_second_input(graphs.linear()), CLASSES),
    "not floating point": (graphs.linear(dtype=TensorProto.INT32), CLASSES),
    "different answers": (graphs.linear(last=["RandomNormalLike"]), CLASSES),
    "divide them by 255": (graphs.linear(), CLASSES + "mean = 127.5"),
    "either classes or findings": (graphs.linear(), CLASSES + FINDINGS),
    "named twice": (graphs.linear(), 'classes = ["covid", "COVID-19"]'),
    "means: Extra inputs": (graphs.linear(), CLASSES + "means = 0.5"),
    "no TOML file": (graphs.linear(), "classes = [negative]"),
}


@pytest.mark.parametrize("cause", MISMATCHES)
def test_a_description_that_does_not_fit_is_refused_with_the_cause(cause, tmp_path):
    with pytest.raises(LungateError, match=cause):
        read_onnx(graphs.save(tmp_path / "mine.onnx", *MISMATCHES[cause]))


def test_a_missing_description_and_a_damaged_model_are_named(tmp_path):
    file = graphs.save(tmp_path / "mine.onnx", graphs.linear(), CLASSES)
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(LungateError, match="no whole ONNX model"):
        read_onnx(file)
    file.with_suffix(".toml").unlink()
    with pytest.raises(LungateError, match="needs a description beside it"):
        read_onnx(file)
