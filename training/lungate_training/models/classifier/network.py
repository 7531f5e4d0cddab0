"""A classifier of the segmented lungs or of the whole film: a backbone, and a head that gives an activation map."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.pipeline.lungs import CROP
from lungate.pipeline.preprocess import normalise
from lungate.releases.model import Input, Output, Reads, Role
from lungate_training.data import augment
from lungate_training.data.contrasts import log_priors, with_contrast
from lungate_training.data.crops import views
from lungate_training.data.films import Film
from lungate_training.models.backbones import Backbone
from lungate_training.models.base import Batch, Lessons, Model, ModelConfig, TrainingSet, balanced, stack
from lungate_training.models.blocks import shapes
from lungate_training.models.heads import DenseHead, LinearHead


class ClassifierConfig(ModelConfig):
    kind: Literal["classifier"] = "classifier"
    backbone: Backbone
    reads: Reads = "lungs"
    size: int = Field(CROP, ge=32)
    dense: tuple[PositiveInt, ...] = ()  # the widths of new hidden layers in the head
    keep_dense: bool = False  # or those of the backbone, which must be AlexNet or a VGG
    dropout: float = Field(0.1, ge=0, lt=1)
    head_rate: PositiveFloat = 5  # times the learning rate
    learns: tuple[str, ...] = ()  # such as covid,normal+pneumonia. The default is every class, each apart
    # A class that is a kind of another. Within sources, it has that one's logit plus whatever sets them apart.
    lookalikes: dict[str, str] = Field(default_factory=lambda: {"covid": "pneumonia"})
    blind_to_lookalikes: bool = False  # see no film of such a class, so that it stays new to the features
    within_sources: bool = True  # see data/contrasts.py. Without it, every film is drawn as often
    class_weights: bool = True  # which then make each class count the same
    child_weight: PositiveFloat = 0.35
    # Public pneumonia films are mostly dense. So this share of normal films is given faint haze, and called pneumonia.
    haze: float = Field(0.25, ge=0, lt=1)
    augmentation: Literal["scanner", "flips", "24-fold", "none"] = "scanner"  # the third is for lookalikes alone
    retone: float = 1.5  # how far "scanner" varies the look of a film

    @property
    def input(self) -> Input:
        return Input(reads=self.reads, size=(self.size, self.size), normalisation="tanh")

    def outputs(self, classes: Sequence[str]) -> dict[str, Output]:
        return {
            "logits": Output(role=Role.CLASS_LOGITS, labels=tuple(classes)),
            "activation": Output(role=Role.ACTIVATION_MAP, labels=tuple(classes)),
            "features": Output(role=Role.FEATURES),
        }

    def build(self, classes: Sequence[str], *, pretrained: bool = False) -> "Classifier":
        return Classifier(self, classes, pretrained)

    def lookalikes_among(self, classes: Sequence[str]) -> dict[str, str]:
        return {kind: parent for kind, parent in self.lookalikes.items() if kind in classes and parent in classes}

    def head_indices(self, classes: Sequence[str]) -> dict[str, int]:
        """Which of the head's outputs each learned class has."""
        return {name: at for at, group in enumerate(self.learns or classes) for name in group.split("+")}

    def lessons(self, data: TrainingSet) -> Lessons:
        outputs, lookalikes = self.head_indices(data.classes), self.lookalikes_among(data.classes)
        if len(set(outputs.values())) < 2:
            raise LungateError(f"a classifier needs two classes, and has only {'+'.join(outputs)} to learn")
        blind = self.blind_to_lookalikes and len(outputs) - len(lookalikes) > 1
        films = [film for film in data.films if film.label in outputs and not (blind and film.label in lookalikes)]
        if missing := set(outputs) - {film.label for film in films} - set(lookalikes if blind else ()):
            raise LungateError(f"no training film is of the class {', '.join(sorted(missing))}: see model.learns")
        films = with_contrast(films) if self.within_sources else films
        if unlearned := set(outputs) - {film.label for film in films} - set(lookalikes):
            raise LungateError(
                f"no source has {', '.join(sorted(unlearned))} beside another class, so a model could only learn to "
                "recognise the source. Add such films, or accept that with --set model.within_sources=false."
            )
        batches = _Batches(self, films, data)
        return Lessons(films, batches, int(batches.copies.sum()))


class Classifier(Model):
    OUTPUTS = ("logits", "activation", "features")
    inherit: Tensor
    to_classes: Tensor

    def __init__(self, config: ClassifierConfig, classes: Sequence[str], pretrained: bool) -> None:
        super().__init__()
        self.config, self.outputs = config, config.head_indices(classes)
        count = max(self.outputs.values()) + 1
        self.backbone = config.backbone.build(pretrained=pretrained)
        own, last = vars(self.backbone).pop("dense", []), shapes(self.backbone, config.size)[-1]
        if config.keep_dense and not own:
            raise LungateError(f"{config.backbone.name} has no dense layers to keep: --set model.keep_dense=false")
        self.head = (
            DenseHead.keeping(own, count, config.dropout)
            if config.keep_dense
            else DenseHead([last.numel(), *config.dense, count], config.dropout)
            if config.dense
            else LinearHead(last[0], count, config.dropout)
        )
        inherit = torch.eye(count)
        for kind, parent in config.lookalikes_among(list(self.outputs)).items() if config.within_sources else ():
            inherit[self.outputs[kind], self.outputs[parent]] = 1
        # Every classifier speaks of every class, so that any can join a release. Of one not learned, it says the mean.
        rows = [inherit[self.outputs[name]] if name in self.outputs else inherit.mean(0) for name in classes]
        self.register_buffer("inherit", inherit, persistent=False)
        self.register_buffer("to_classes", torch.stack(rows)[..., None, None], persistent=False)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits are the activation map's mean, so the map is exactly what was weighed.

        The features are the third stage's. Later ones keep little but the known classes, so nothing looks new in
        them, and earlier ones tell of the scanner.
        """
        stages = self.backbone(image)
        activation = functional.conv2d(self.head(stages[-1]), self.to_classes)
        return activation.mean((2, 3)), activation, stages[:3][-1].mean((2, 3))

    def learned(self, image: Tensor) -> Tensor:
        """The logits of what it learns, in the order of `model.learns`."""
        return (self.head(self.backbone(image)[-1]).mean((2, 3)) @ self.inherit.T).float()

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        each = functional.cross_entropy(self.learned(batch["image"]) + batch["prior"], batch["label"], reduction="none")
        return {"class": (each * batch["weight"]).mean()}

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        head = {"params": self.head.parameters(), "lr": self.config.head_rate * rate}
        return [{"params": self.backbone.parameters(), "lr": rate}, head]


class _Batches:
    def __init__(self, config: ClassifierConfig, films: Sequence[Film], data: TrainingSet) -> None:
        self.config, self.views = config, views(films, config.reads, config.size, data.segmenter)
        outputs = config.head_indices(data.classes)
        count = max(outputs.values()) + 1
        self.labels = np.array([outputs[film.label] for film in films])
        scarce = config.lookalikes if config.augmentation == "24-fold" else ()
        self.copies = np.array([augment.FOLDS if film.label in scarce else 1 for film in films])
        weights = self.copies.astype(float)
        if config.within_sources:
            weights *= balanced([(film.source, film.label) for film in films], 0.75)
            weights *= [config.child_weight if film.child else 1 for film in films]
        self.chances = weights / weights.sum()
        self.shown_as = np.eye(count)  # the chance that a film of one class is shown as another
        if config.reads == "lungs" and {"normal", "pneumonia"} <= outputs.keys():
            self.shown_as[outputs["normal"], outputs["normal"]] -= config.haze
            self.shown_as[outputs["normal"], outputs["pneumonia"]] += config.haze
        drawn = self.shown_as[self.labels] * len(films) * self.chances[:, None]
        self.priors = log_priors(films, drawn) * np.float32(config.within_sources)
        weighted = config.class_weights and not config.within_sources
        self.weights = (len(films) / count / drawn.sum(0) if weighted else np.ones(count)).astype(np.float32)

    def __call__(self, rng: Generator, count: int) -> Batch:
        return stack([self._sample(rng, pick) for pick in rng.choice(len(self.labels), count, p=self.chances)])

    def _sample(self, rng: Generator, pick: int) -> dict[str, Any]:
        pixels, mask = self.views[pick]
        label = rng.choice(len(self.shown_as), p=self.shown_as[self.labels[pick]])
        if label != self.labels[pick]:
            pixels = augment.haze(rng, pixels, mask)
        wanted = Input(reads=self.config.reads, size=(self.config.size, self.config.size), normalisation="tanh")
        image = normalise(wanted, *self._vary(rng, pixels, mask, int(rng.integers(self.copies[pick]))))
        return {"image": image, "label": label, "prior": self.priors[pick], "weight": self.weights[label]}

    def _vary(self, rng: Generator, pixels: Array, mask: Array, copy: int) -> tuple[Array, Array]:
        match self.config.augmentation:
            case "scanner":
                matrix = augment.placement(rng, len(pixels), degrees=8, zoom=(0.92, 1.1), shift=0.04)
                pixels = augment.retone(rng, augment.warp(pixels, matrix, None), self.config.retone)
            case "flips":
                matrix = augment.affine(len(pixels), rng.uniform(-10, 10), rng.choice([-1, 1], 2))
                pixels = augment.warp(pixels, matrix)
            case "24-fold" if copy:
                pixels, matrix = augment.one_of_24(rng, pixels, copy)
            case _:
                return pixels, mask
        return pixels, augment.warp(mask, matrix) if self.config.reads == "lungs" else mask
