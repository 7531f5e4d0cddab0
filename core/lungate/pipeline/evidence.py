"""Running a release's networks on one picture. Nothing here is fitted, so calibration starts from it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from lungate.arrays import Array
from lungate.errors import BackendError
from lungate.imaging.image import GreyImage
from lungate.inference.backend import Runner
from lungate.pipeline import gate
from lungate.pipeline.lungs import Crop, Lungs
from lungate.pipeline.preprocess import find_lungs, model_input
from lungate.releases.manifest import Models


class Observer:
    """Told of each stage of one film. The gateway's own times them, traces them and drops abandoned work."""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        yield

    def headers(self) -> Mapping[str, str]:
        return {}


UNOBSERVED = Observer()


@dataclass(frozen=True)
class Evidence:
    lungs: Lungs
    crop: Crop
    logits: Array  # member x class
    activations: list[Array]  # for each member, class x rows x columns
    features: list[Array]
    randgan_scores: Array
    residuals: list[Array]


def observe(runner: Runner, models: Models, picture: GreyImage, observer: Observer = UNOBSERVED) -> Evidence:
    """Raises `Refusal` unless this is a frontal chest film."""

    def segment(image: Array) -> tuple[Array, Array]:
        (outputs,) = runner.run([(models.segmenter.sha256, image)], observer.headers())
        return outputs["masks"], outputs["gate"]

    with observer.stage("segment"):
        lungs = find_lungs(segment, models.input_of(models.segmenter), picture)
    gate.check_frontal(lungs.gate_logits, lungs.mask, models.gate_threshold, picture.tags)
    with observer.stage("crop"):
        calls = [(model.sha256, model_input(models.input_of(model), picture, lungs)) for model in models.files[1:]]
    with observer.stage("score"):
        outputs = runner.run(calls, observer.headers())
    classifiers, randgans = outputs[: len(models.classifiers)], outputs[len(models.classifiers) :]
    logits = np.stack([output["logits"] for output in classifiers])
    scores = np.concatenate([output["score"] for output in randgans])
    if not np.isfinite(logits.sum() + scores.sum()):
        raise BackendError("a model's output is not a number")
    return Evidence(
        lungs=lungs,
        crop=lungs.crop,
        logits=logits,
        activations=[output["activation"] for output in classifiers],
        features=[output["features"] for output in classifiers],
        randgan_scores=scores,
        residuals=[output["residual"][0] for output in randgans],
    )
