"""A release for GPU servers: the same graphs with KIND_GPU configs, and in fp16 if that is asked for."""

import logging
from collections.abc import Sequence

import onnx

from lungate.errors import ReleaseError
from lungate.inference.local import LocalBackend
from lungate.inference.runtime import load_onnxruntime
from lungate.pipeline.screening import Pipeline
from lungate.releases.manifest import Release
from lungate.releases.model import ModelFile
from lungate.releases.publishing import stage
from lungate.releases.repository import Repository
from lungate_export.building import validation_films
from lungate_export.optimise.agreement import shortfalls, with_own_quality
from lungate_export.optimise.float_form import float_form
from lungate_training.data.films import Film
from lungate_training.evaluation.cases import screen_films

log = logging.getLogger(__name__)

_SUMS = ["ReduceSum", "ReduceMean"]  # thousands of terms, which fp16 would round away
_LARGE = 16  # weights past this come from folded batch norms, and magnify rounding: tenfold in MobileNet


def for_gpu(
    source: Repository, release: Release, films: Sequence[Film], scratch: Repository, *, fp16: bool = False
) -> Release:
    """The self-checks are those of fp32 on a processor, so each server proves its own answers against them."""

    def convert(model: ModelFile) -> ModelFile:
        if model.precision == "fp16":
            raise ReleaseError(f"{model.name} is fp16: make a GPU release from the one that it came from")
        graph, precision = onnx.load(source.verified(model)), "fp16" if fp16 else "fp32"
        # Each precision has a folder of its own, since all versions of a model share one config.
        like = model.model_copy(update={"name": f"{model.name}_gpu_{precision}", "precision": precision})
        if model.precision == "int8":
            graph = float_form(graph)
            like = stage(scratch, like.model_copy(update={"self_check": {}}), graph.SerializeToString(), gpu=True)
        return stage(scratch, like, _halved(graph) if fp16 else graph.SerializeToString(), gpu=True)

    converted = release.model_copy(update={"models": tuple(map(convert, release.models))})
    if not fp16 and all(model.precision == "fp32" for model in release.models):
        return converted
    after, selection = None, validation_films(release.models, films)
    if selection.films:
        log.info("Checking the answers on %s. %s", selection.description, selection.sentence)
        before = screen_films(selection.films, Pipeline.open(LocalBackend(), source, release))
        after = screen_films(selection.films, Pipeline.open(LocalBackend(), scratch, converted))
        if faults := list(shortfalls(release, before, after)):
            raise ReleaseError(f"the change of precision changes the answers: {'; '.join(faults)}")
    return with_own_quality(converted, after, release.based_on or release.name)


def _halved(graph: onnx.ModelProto) -> bytes:
    large = {
        each.name for each in graph.graph.initializer if abs(onnx.numpy_helper.to_array(each)).max(initial=0) > _LARGE
    }
    delicate = [node.name for node in graph.graph.node if node.op_type == "Conv" and large & set(node.input)]
    float16 = load_onnxruntime("onnxruntime.transformers.float16")
    half = load_onnxruntime("onnxruntime.transformers.onnx_model").OnnxModel(
        float16.convert_float_to_float16(
            graph, keep_io_types=True, op_block_list=[*_SUMS, "Resize"], node_block_list=delicate
        )
    )
    half.topological_sort()  # the casts are appended, and TensorRT reads in order
    del half.model.graph.value_info[:]  # the converter marks some tensors of the fp32 nodes as fp16
    return half.model.SerializeToString()
