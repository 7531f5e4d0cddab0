"""A classifier that someone else trained and exported. It needs no PyTorch."""

import logging
import re
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from lungate.errors import LungateError
from lungate.files import checksum
from lungate.inference.backend import INPUT
from lungate.releases.model import Input, ModelFile, Output, Role
from lungate.releases.provenance import Provenance
from lungate_export.onnx import signature
from lungate_export.onnx.description import Description, read_description
from lungate_export.onnx.new_model import NewModel
from lungate_export.onnx.wrapping import ACTIVATION, LEAST_OPSET, LOGITS, wrap

log = logging.getLogger(__name__)


def read_onnx(file: Path) -> NewModel:
    description = read_description(file)
    try:
        model = onnx.load(file)  # with any weights that lie in a file beside it
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise LungateError(f"{file} is no whole ONNX model: {error}") from error
    try:
        described, graph = _adapt(model, description)
    except signature.Mismatch as error:
        raise LungateError(f"{file.with_suffix('.toml')} does not fit {file.name}: {error}") from error

    role = Role.CLASS_LOGITS if description.classes else Role.FINDING_LOGITS
    outputs = {LOGITS: Output(role=role, labels=description.labels)}
    if description.activation_map:
        outputs[ACTIVATION] = Output(role=Role.ACTIVATION_MAP, labels=description.labels)
    name = re.sub(r"[^A-Za-z0-9]+", "_", file.stem).strip("_")[:56] or "model"
    entry = ModelFile(
        name=name,
        version=1,
        sha256="",
        input=described,
        outputs=outputs,
        films={},
        fingerprints=(),
        provenance=Provenance(source_checksum=checksum(file)),
    )
    shape = " x ".join(map(str, described.shape))
    log.info(
        "%s reads the %s as %s, with mean %s and std %s", name, described.reads, shape, described.mean, described.std
    )
    return NewModel(file, entry, graph.SerializeToString, trained_on_data=description.trained_on_data)


def _adapt(model: onnx.ModelProto, description: Description) -> tuple[Input, onnx.ModelProto]:
    opset = max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=0)
    if opset < LEAST_OPSET:
        raise signature.Mismatch(f"the graph has opset {opset}: export it with {LEAST_OPSET} or later")
    graph_input = signature.find_input(model, description)
    probed = signature.run_probes(model, graph_input)
    output = signature.find_output(model, description, probed)
    shape = signature.find_activation_map(description, probed)
    activation = (description.activation_map, shape) if description.activation_map and shape else None

    # A graph may claim a free batch axis, and yet have one size built into it.
    for one_at_a_time in [True] if graph_input.batch else [False, True]:
        labels, exclusive = len(description.labels), bool(description.classes)
        wrapped = wrap(model, graph_input, output, labels, exclusive, activation, one_at_a_time=one_at_a_time)
        if not (fault := _batch_fault(wrapped, graph_input.described)):
            return graph_input.described, wrapped
    raise signature.Mismatch(fault)


def _batch_fault(model: onnx.ModelProto, described: Input) -> str:
    """Triton gathers films into batches, so a film must get the same logits in one as it does alone."""
    images = signature.probes(described)
    try:
        session = signature.open_session(model)
        (together,) = session.run([LOGITS], {INPUT: images})
        alone = np.concatenate([session.run([LOGITS], {INPUT: image[None]})[0] for image in images])
    except Exception as error:  # ONNX Runtime's errors share no base class
        return f"ONNX Runtime cannot run the graph: {error}"
    if together.shape != alone.shape or len(alone) != len(images) or not np.allclose(together, alone, 1e-2, 1e-3):
        return "the graph gives one picture different answers: export it in evaluation mode, with no dropout"
    return ""
