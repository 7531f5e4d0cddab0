"""int8, kept for a model only if the whole release answers the same with it, and sooner."""

import logging
import tempfile
import timeit
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lungate.arrays import Array
from lungate.inference import selfcheck
from lungate.inference.local import LocalBackend, Session
from lungate.inference.runtime import load_onnxruntime
from lungate.pipeline.evidence import observe
from lungate.pipeline.preprocess import model_input
from lungate.pipeline.screening import Pipeline
from lungate.releases.manifest import ModelFile, Release
from lungate.releases.publishing import each_model, stage
from lungate.releases.repository import Repository
from lungate.results.film import Request
from lungate.results.reasons import Refusal
from lungate_training.data.films import Film
from lungate_training.evaluation.cases import screen_films
from lungate_training.evaluation.figures import detection
from lungate_training.evaluation.predictions import Predictions

log = logging.getLogger(__name__)

MAX_DROP, SAME_DECISIONS, MAX_FORM_GAP = 0.005, 0.99, 0.02
_RANGE_FILMS, _FORM_FILMS = 64, 50


def with_int8(release: Release, films: Sequence[Film], scratch: Repository) -> Release:
    """Each model is tried on top of those already kept, and always against the fp32 release."""
    backend, validation = LocalBackend(), [film for film in films if film.split == "validation"]
    train = sorted((film for film in films if film.split == "train" and not film.refusal), key=lambda film: film.digest)
    original = Pipeline.open(backend, scratch, release)
    before = Predictions(release, screen_films(validation, original.runner, release))
    for model in (release.models.segmenter, *release.models.classifiers):  # the RANDGANs are too small to gain
        graph = quantise(scratch.model_file(model), list(_inputs(original, model, train[:_RANGE_FILMS])))
        small = stage(scratch, model.model_copy(update={"version": 2, "precision": "int8", "self_check": {}}), graph)
        models = each_model(release.models, lambda each, old=model, new=small: new if each is old else each)  # type: ignore[misc]
        trial = Pipeline.open(backend, scratch, release.model_copy(update={"models": models}))
        after = Predictions(trial.release, screen_films(validation, trial.runner, trial.release))
        faults = list(harm(before, after))
        if (gap := _form_gap(trial, [case.film for case in after.screening.cases])) > MAX_FORM_GAP:
            faults.append(f"one film in two forms differs by {gap:.3f}")
        if _seconds(scratch, small) >= _seconds(scratch, model):
            faults.append("it is no faster here")
        log.info("%s %s", model.name, f"stays fp32: {'; '.join(faults)}" if faults else "is int8")
        release = release if faults else trial.release
    return release


def quantise(file: Path, images: Sequence[Array]) -> bytes:
    """Fixed ranges give one answer in any batch. 7-bit weights cannot overflow on a processor without VNNI."""

    quantization = load_onnxruntime("onnxruntime.quantization")

    class Films:
        feeds = iter([{"image": image[None]} for image in images])

        def get_next(self) -> Any:
            return next(self.feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        prepared, done = Path(folder, "prepared.onnx"), Path(folder, "int8.onnx")
        quantization.quant_pre_process(file, prepared, skip_symbolic_shape=True)
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            prepared, done, Films(), per_channel=True, reduce_range=True, activation_type=unsigned
        )
        return done.read_bytes()


def harm(before: Predictions, after: Predictions) -> Iterator[str]:
    """The ways in which `after` falls short on the same films."""
    old, new = ({case.film.where: case.scores.decision for case in sheet.screening.cases} for sheet in (before, after))
    if (same := np.mean([old.get(film.where) == new.get(film.where) for film in before.films])) < SAME_DECISIONS:
        yield f"only {same:.1%} of decisions are the same"
    aucs = [(detection(sheet)["auc"] or {"value": 0})["value"] for sheet in (before, after)]
    dices = [
        sheet.column(lambda case: case.dice or 0).sum() / max(1, sum(bool(f.mask) for f in sheet.films))
        for sheet in (before, after)
    ]
    for name, (was, now) in {"AUC": aucs, "Dice": dices}.items():
        if was - now >= MAX_DROP:
            yield f"{name} drops by {was - now:.3f}"


def _inputs(pipeline: Pipeline, model: ModelFile, films: Sequence[Film]) -> Iterator[Array]:
    models = pipeline.release.models
    for image in (film.image(models.image_sizes) for film in films):
        with suppress(Refusal):
            yield model_input(models.input_of(model), image, observe(pipeline.runner, models, image).lungs)


def _form_gap(pipeline: Pipeline, films: Sequence[Film]) -> float:
    """Between a film at 16 bits and at 8, as the 95th percentile. Rounding inside a network magnifies that."""
    gaps = [0.0]
    for picture in (film.image(pipeline.image_sizes) for film in films[:: len(films) // _FORM_FILMS + 1]):
        forms = picture, replace(picture, pixels=np.rint(picture.pixels * 230 + 10) / np.float32(255))
        first, second = (pipeline.examine(form, Request(b"")).scores for form in forms)
        gaps.append(abs((first.probability or 0) - (second.probability or 0)) if first and second else 1)
    return float(np.quantile(gaps, 0.95))


def _seconds(repository: Repository, model: ModelFile) -> float:
    session, image = Session(repository.model_file(model)), selfcheck.phantom((1, model.size, model.size))
    return min(timeit.repeat(lambda: session(image), number=1, repeat=15))
