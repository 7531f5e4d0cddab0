"""A PyTorch model as an ONNX graph that gives the same answers."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from lungate.arrays import Array
from lungate.errors import ReleaseError
from lungate.inference import selfcheck
from lungate.inference.local import Session
from lungate_training.models.base import Model

OPSET = 18  # onnx's default is newer than ONNX Runtime, Triton and TensorRT accept
TOLERANCE = 1e-3


def to_onnx(model: Model, size: int) -> onnx.ModelProto:
    for noisy in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model.eval(),
            (torch.zeros(2, 1, size, size),),
            input_names=["image"],
            output_names=model.OUTPUTS,
            dynamic_shapes=[{0: torch.export.Dim("batch")}],
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    graph = program.model_proto
    # The exporter notes the source file behind each node, paths and all.
    parts: list[Any] = [graph.graph, *graph.graph.node, *graph.graph.initializer, *graph.graph.value_info]
    for part in parts:
        del part.metadata_props[:]
    return graph


@torch.inference_mode()
def check_parity(name: str, model: Model, file: Path, images: Array) -> None:
    """PyTorch sees the films as one batch and ONNX Runtime one by one, so batching is held to it too."""
    session = Session(file)
    found = [session(image) for image in images]
    for output, expected in zip(model.OUTPUTS, model(torch.from_numpy(images)), strict=True):
        gap = selfcheck.difference(np.stack([outputs[output] for outputs in found]), expected.numpy())
        if not gap <= TOLERANCE:
            raise ReleaseError(f"{name}: ONNX output {output} differs from PyTorch's by {gap:.2g} on real films")
