"""int8, kept for a model only if the whole release answers the same with it, and sooner."""

import logging
import tempfile
import timeit
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from lungate.arrays import Array
from lungate.inference import selfcheck
from lungate.inference.backend import INPUT
from lungate.inference.local import LocalBackend, Session
from lungate.inference.runtime import load_onnxruntime
from lungate.pipeline.preprocess import model_input
from lungate.pipeline.screening import Pipeline
from lungate.releases.manifest import Release
from lungate.releases.model import ModelFile, Role
from lungate.releases.publishing import stage
from lungate.releases.repository import Repository
from lungate.results.film import Request
from lungate.results.scores import Scores
from lungate_export.building import validation_films
from lungate_export.optimise.agreement import shortfalls, with_own_quality
from lungate_training.data.films import Film
from lungate_training.evaluation.cases import screen_films

log = logging.getLogger(__name__)

MAX_FORM_GAP = 0.02
_RANGE_FILMS, _FORM_FILMS = 256, 50
_WEIGHTED = ["Conv", "Gemm", "MatMul"]
_QUANTISED = [*_WEIGHTED, "Add", "Clip", "Concat", "MaxPool", "Relu", "Resize"]  # pooled means are kept exact


def with_int8(release: Release, films: Sequence[Film], scratch: Repository) -> Release:
    """Each model is tried on top of those already kept, and always against the fp32 release."""
    backend, validation = LocalBackend(), validation_films(release.models, films).films
    train = sorted((film for film in films if film.split == "train" and not film.refusal), key=lambda film: film.digest)
    original = Pipeline.open(backend, scratch, release)
    before, kept = screen_films(validation, original), None
    for model in original.release.models:
        if model.precision != "fp32" or Role.ANOMALY_SCORE in model.roles:  # the latter are too small to gain
            continue
        scores = [name for name, output in model.outputs.items() if output.role != Role.FEATURES]
        inputs = _inputs(original, model, (train or validation)[:_RANGE_FILMS])
        graph = quantise(scratch.model_file(model), inputs, exact=scores)
        changes = {"version": model.version + 1, "precision": "int8", "self_check": {}}
        small = stage(scratch, model.model_copy(update=changes), graph)
        models = tuple(small if each is model else each for each in release.models)
        trial = Pipeline.open(backend, scratch, release.model_copy(update={"models": models}))
        after = screen_films(validation, trial)
        faults = list(shortfalls(release, before, after))
        if (gap := _form_gap(trial, [case.film for case in after.cases])) > MAX_FORM_GAP:
            faults.append(f"one film in two forms differs by {gap:.3f}")
        if _seconds(scratch, small) >= _seconds(scratch, model):
            faults.append("it is no faster here")
        if faults:
            log.info("%s stays fp32: %s", model.name, "; ".join(faults))
        else:
            log.info("%s is int8", model.name)
            release, kept = trial.release, after
    return with_own_quality(release, kept, release.based_on or release.name) if kept else release


def quantise(file: Path, images: Sequence[Array], exact: Collection[str] = ()) -> bytes:
    """Fixed ranges give one answer in any batch. 7-bit weights cannot overflow on a processor without VNNI.

    The last layer before each of the `exact` outputs stays in fp32, so that a score does not move in 255 steps. So does
    the first layer, which is slower in int8 and whose rounding all the others would magnify.
    """
    quantization = load_onnxruntime("onnxruntime.quantization")

    class Films:
        feeds = iter([{INPUT: image[None]} for image in images])

        def get_next(self) -> Any:
            return next(self.feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        prepared, done = Path(folder, "prepared.onnx"), Path(folder, "int8.onnx")
        quantization.quant_pre_process(file, prepared, skip_symbolic_shape=True)
        graph, unsigned = onnx.load(prepared).graph, quantization.QuantType.QUInt8
        quantization.quantize_static(
            prepared,
            done,
            Films(),
            per_channel=True,
            reduce_range=True,
            activation_type=unsigned,
            op_types_to_quantize=_QUANTISED,
            nodes_to_exclude=[*_first_layer(graph), *_last_layers(graph, exact)],
        )
        return done.read_bytes()


def _first_layer(graph: onnx.GraphProto) -> list[str]:
    """The names of the nodes before the second that has weights."""
    weighted = [at for at, node in enumerate(graph.node) if node.op_type in _WEIGHTED]
    return [node.name for node in graph.node[: weighted[1]]] if len(weighted) > 1 else []


def _last_layers(graph: onnx.GraphProto, outputs: Collection[str]) -> list[str]:
    """The names of the nodes from these outputs back to the nearest that have weights."""
    needed, names = set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            names.append(node.name)
            if node.op_type not in _WEIGHTED:
                needed.update(node.input)
    return names


def _inputs(pipeline: Pipeline, model: ModelFile, films: Sequence[Film]) -> list[Array]:
    images = [film.image(pipeline.image_sizes) for film in films]
    return [model_input(model.input, pipeline.networks.segment(image)[0]) for image in images]


def _form_gap(pipeline: Pipeline, films: Sequence[Film]) -> float:
    """Between a film at 16 bits and at 8, as the 95th percentile. Rounding inside a network magnifies that."""
    gaps = [0.0]
    for film in films[:: len(films) // _FORM_FILMS + 1]:
        image = film.image(pipeline.image_sizes)
        rounded = replace(image, pixels=np.rint(image.pixels * 230 + 10) / np.float32(255))
        first, second = (pipeline.examine(form, Request(b"")).scores for form in (image, rounded))
        gaps.append(np.abs(_probabilities(first) - _probabilities(second)).max() if first and second else 1)
    return float(np.quantile(gaps, 0.95))


def _probabilities(scores: Scores) -> Array:
    return np.array([scores.probability or 0, *(finding.probability for finding in scores.findings.values())])


def _seconds(repository: Repository, model: ModelFile) -> float:
    session, image = Session(repository.model_file(model)), selfcheck.phantom(model.input.shape)
    return min(timeit.repeat(lambda: session(image), number=1, repeat=15))
