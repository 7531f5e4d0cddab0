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
from lungate.pipeline.preprocess import Crop, clean_mask, crop_lungs, lungs_only, standardise, whole_film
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
class Lungs:
    pose: gate.Pose
    pixels: Array  # the picture, set right
    mask: Array  # in the served style
    mask_logits: Array  # in every style


@dataclass(frozen=True)
class Evidence:
    lungs: Lungs
    crop: Crop
    logits: Array  # member x class
    activations: list[Array]  # for each member, class x rows x columns
    features: list[Array]
    randgan_scores: Array
    residuals: list[Array]


def find_lungs(runner: Runner, models: Models, pixels: Array, observer: Observer = UNOBSERVED) -> Lungs:
    """Raises `Refusal` unless this is a frontal chest film."""

    def segment(picture: Array) -> dict[str, Array]:
        return runner.run([(models.segmenter, standardise(picture, models.segmenter.size))], observer.headers())[0]

    with observer.stage("segment"):
        outputs = segment(pixels)
        if (pose := gate.likely_pose(outputs["gate"])) != gate.Pose():
            outputs = segment(pixels := pose.undo(pixels))  # and the gate must accept it as it is now
        mask = clean_mask(outputs["masks"][0])
    gate.check_frontal(outputs["gate"], mask, models.gate_threshold)
    return Lungs(pose, pixels, mask, outputs["masks"])


def observe(runner: Runner, models: Models, picture: GreyImage, observer: Observer = UNOBSERVED) -> Evidence:
    lungs = find_lungs(runner, models, picture.pixels, observer)
    with observer.stage("crop"):
        crop = crop_lungs(lungs.pixels, lungs.mask)
        images = {
            (reads, size): lungs_only(crop.pixels, crop.mask, size)
            if reads == "lungs"
            else whole_film(lungs.pose.undo(picture.at_least(size)), size)
            for reads, size in {(model.reads, model.size) for model in models.files[1:]}
        }
        calls = [(model, images[model.reads, model.size]) for model in models.files[1:]]
    with observer.stage("score"):
        outputs = runner.run(calls, observer.headers())
    classifiers, randgans = outputs[: len(models.classifiers)], outputs[len(models.classifiers) :]
    logits = np.stack([output["logits"] for output in classifiers])
    scores = np.concatenate([output["score"] for output in randgans])
    if not np.isfinite(logits.sum() + scores.sum()):
        raise BackendError("a model's output is not a number")
    return Evidence(
        lungs=lungs,
        crop=crop,
        logits=logits,
        activations=[output["activation"] for output in classifiers],
        features=[output["features"] for output in classifiers],
        randgan_scores=scores,
        residuals=[output["residual"][0] for output in randgans],
    )
