"""int8, kept for a model only if the whole release answers the same with it, and sooner."""

import logging
import timeit
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lungate.arrays import Array
from lungate.inference import selfcheck
from lungate.inference.local import LocalBackend, Session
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
from lungate_export.optimise.quantiser import quantise
from lungate_training.data.films import Film
from lungate_training.evaluation.cases import Screening, screen_films

log = logging.getLogger(__name__)

MAX_FORM_GAP = 0.02
_RANGE_FILMS, _FORM_FILMS = 64, 50
_FLOAT_SHARES = 0, 0.16, 0.32  # of a graph's layers, counted from its input. They are tried in turn


def with_int8(release: Release, films: Sequence[Film], scratch: Repository) -> Release:
    """Each model is tried on top of those already kept, and always against the fp32 release."""
    backend, validation = LocalBackend(), validation_films(release.models, films).films
    train = sorted((film for film in films if film.split == "train" and not film.refusal), key=lambda film: film.digest)
    original = Pipeline.open(backend, scratch, release)
    before, kept = screen_films(validation, original), None
    # The models share one allowance, so the slowest is tried first. Anomaly models are too small to gain.
    candidates = [each for each in release.models if each.precision == "fp32" and Role.ANOMALY_SCORE not in each.roles]
    for model in sorted(candidates, key=lambda model: _seconds(scratch, model), reverse=True):
        inputs = _inputs(original, model, (train or validation)[:_RANGE_FILMS])
        for attempt, float_share in enumerate(_FLOAT_SHARES, 1):
            small = _stage_int8(scratch, model, inputs, float_share, model.version + attempt)
            if _seconds(scratch, small) >= _seconds(scratch, model):
                log.info("%s stays fp32, since it is no faster here in int8", model.name)
                break
            models = tuple(small if each is model else each for each in release.models)
            trial = Pipeline.open(backend, scratch, release.model_copy(update={"models": models}))
            after = screen_films(validation, trial)
            form = f"{model.name} in int8, less the first {float_share:.0%} of its layers,"
            if faults := _faults(trial, before, after):
                log.info("%s fails: %s", form, "; ".join(faults))
            else:
                log.info("%s is kept", form)
                release, kept = trial.release, after
                break
    return with_own_quality(release, kept, release.based_on or release.name) if kept else release


def _stage_int8(
    scratch: Repository, model: ModelFile, inputs: Sequence[Array], float_share: float, version: int
) -> ModelFile:
    scores = [name for name, output in model.outputs.items() if output.role != Role.FEATURES]
    graph = quantise(scratch.model_file(model), inputs, scores, float_share)
    return stage(scratch, model.model_copy(update={"version": version, "precision": "int8", "self_check": {}}), graph)


def _faults(trial: Pipeline, before: Screening, after: Screening) -> list[str]:
    faults = list(shortfalls(trial.release, before, after))
    if (gap := _form_gap(trial, [case.film for case in after.cases])) > MAX_FORM_GAP:
        faults.append(f"one film in two forms differs by {gap:.3f}")
    return faults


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
