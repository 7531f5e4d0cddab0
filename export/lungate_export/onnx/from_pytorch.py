"""A PyTorch model as an ONNX graph that gives the same answers."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch

from lungate.arrays import Array
from lungate.errors import LungateError, ReleaseError
from lungate.inference import selfcheck
from lungate.inference.backend import INPUT
from lungate.inference.local import Session
from lungate.releases.model import ModelFile
from lungate.releases.provenance import Provenance
from lungate_export.onnx.new_model import NewModel
from lungate_export.onnx.wrapping import remove_notes
from lungate_training.engine import checkpoint
from lungate_training.models.base import Model

OPSET = 18  # onnx's default is newer than ONNX Runtime, Triton and TensorRT accept
TOLERANCE = 1e-3


def read_run(run: Path) -> NewModel:
    record = checkpoint.read_record(run)
    if not record.outputs:
        raise LungateError(f"{run} is a {record.recipe.model.kind}, which is not a model that can be served")
    entry = ModelFile(
        name=record.recipe.name.replace("-", "_"),
        version=1,
        sha256="",
        input=record.recipe.model.input,
        outputs=record.outputs,
        films=record.films,
        fingerprints=record.fingerprints,
        provenance=Provenance(source_checksum=checkpoint.checksum_of(run), training=record.for_release()),
    )
    model = checkpoint.load(run)[0]
    return NewModel(
        path=run,
        entry=entry,
        make_graph=lambda: to_onnx(model, entry.input.shape, list(entry.outputs)).SerializeToString(),
        check_graph=lambda file, images: check_parity(entry.name, model, file, images),
        segmenter_checksum=record.segmenter_checksum,
        without_sources=record.recipe.without_sources,
        lookalikes=record.lookalikes,
    )


def to_onnx(model: Model, shape: tuple[int, int, int], outputs: Sequence[str]) -> onnx.ModelProto:
    for noisy in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model.eval(),
            (torch.zeros(2, *shape),),
            input_names=[INPUT],
            output_names=outputs,
            dynamic_shapes=[{0: torch.export.Dim("batch")}],
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    graph = program.model_proto
    remove_notes(graph.graph)
    return graph


@torch.inference_mode()
def check_parity(name: str, model: Model, file: Path, images: Array) -> None:
    """PyTorch sees the films as one batch and ONNX Runtime one by one, so batching is held to it too."""
    session = Session(file)
    found = [session(image) for image in images]
    for output, expected in zip(found[0], model(torch.from_numpy(images)), strict=True):
        gap = selfcheck.difference(np.stack([outputs[output] for outputs in found]), expected.numpy())
        if not gap <= TOLERANCE:
            raise ReleaseError(f"{name}: ONNX output {output} differs from PyTorch's by {gap:.2g} on real films")
