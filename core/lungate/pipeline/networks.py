"""Running a release's networks on one film. Nothing here is fitted, so fitting starts from it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lungate.arrays import Array
from lungate.errors import BackendError
from lungate.imaging.image import GreyImage
from lungate.inference.backend import Backend, Call, Outputs, Runner
from lungate.pipeline.attributes import check_one_whole_chest
from lungate.pipeline.gate import check_frontal
from lungate.pipeline.lungs import Lungs
from lungate.pipeline.observer import UNOBSERVED, Observer
from lungate.pipeline.preprocess import Segmentation, find_lungs, image_sizes, model_input
from lungate.releases.manifest import GATE_THRESHOLD
from lungate.releases.model import ModelFile, Role, with_role
from lungate.releases.repository import Repository


@dataclass(frozen=True)
class Tensor:
    """One output of one model, for one film."""

    model: ModelFile
    role: str
    labels: tuple[str, ...]
    values: Array
    lungs: Lungs | None = None  # for a map, what places it on the film


def having(tensors: Sequence[Tensor], role: str) -> list[Tensor]:
    """Those with a role, in the order of the release's models."""
    return [tensor for tensor in tensors if tensor.role == role]


def by_label(tensors: Sequence[Tensor]) -> dict[str, float]:
    return {name: value for each in tensors for name, value in zip(each.labels, each.values.tolist(), strict=True)}


@dataclass(frozen=True)
class Networks:
    """Some models, loaded on a backend."""

    models: Sequence[ModelFile]
    runner: Runner
    gate_threshold: float = GATE_THRESHOLD

    @classmethod
    def open(cls, backend: Backend, repository: Repository, models: Sequence[ModelFile]) -> Self:
        return cls(models, backend.open(repository.graphs(models)))

    @property
    def image_sizes(self) -> tuple[tuple[int, int], ...]:
        """The `sizes` that a film must be decoded with."""
        return image_sizes(model.input for model in self.models)

    def segment(self, image: GreyImage, observer: Observer = UNOBSERVED) -> tuple[Lungs, list[Tensor]]:
        """The lungs, and all of the segmenter's outputs for the upright film. The gate has yet to be asked."""
        (segmenter,) = with_role(self.models, Role.LUNG_MASKS)
        tensors: list[Tensor] = []

        def run_segmenter(pixels: Array) -> Segmentation:
            (outputs,) = self.runner.run([Call(segmenter.sha256, pixels, segmenter.outputs)], observer.headers())
            tensors[:] = _tensors(segmenter, outputs)
            masks, gate = having(tensors, Role.LUNG_MASKS)[0], having(tensors, Role.GATE)[0]
            return Segmentation(masks.values, gate.values, by_label(having(tensors, Role.ATTRIBUTE_LOGITS)))

        return find_lungs(run_segmenter, segmenter.input, image), tensors

    def run(
        self, image: GreyImage, observer: Observer = UNOBSERVED, unwanted: Collection[str] = ()
    ) -> tuple[Lungs, list[Tensor]]:
        """The lungs, and all outputs but for `unwanted` roles. Raises `Refusal` unless this is a frontal chest film."""
        with observer.stage("segment"):
            lungs, segmented = self.segment(image, observer)
        check_frontal(lungs.gate_logits, lungs.mask, self.gate_threshold, image.tags)
        check_one_whole_chest(lungs.attributes)
        others = [model for model in self.models if Role.LUNG_MASKS not in model.roles]
        with observer.stage("crop"):
            inputs = {wanted: model_input(wanted, lungs) for wanted in {model.input for model in others}}
        with observer.stage("score"):
            calls = [Call(model.sha256, inputs[model.input], _wanted(model, unwanted)) for model in others]
            answers = iter(self.runner.run(calls, observer.headers()))
        tensors = []
        for model in self.models:
            tensors += segmented if Role.LUNG_MASKS in model.roles else _tensors(model, next(answers), lungs)
        return lungs, tensors


def _wanted(model: ModelFile, unwanted: Collection[str]) -> list[str]:
    """A model that would be left with no output keeps them all, since a run must ask for something."""
    return [name for name, output in model.outputs.items() if output.role not in unwanted] or list(model.outputs)


def _tensors(model: ModelFile, outputs: Outputs, lungs: Lungs | None = None) -> list[Tensor]:
    tensors = [
        Tensor(model, output.role, output.labels, outputs[name], lungs if outputs[name].ndim > 1 else None)
        for name, output in model.outputs.items()
        if name in outputs
    ]
    if not all(np.isfinite(tensor.values).all() for tensor in tensors if tensor.values.ndim == 1):
        raise BackendError(f"an output of {model.name} is not a number")
    return tensors
