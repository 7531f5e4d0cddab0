"""A classifier of the segmented lungs: an ImageNet backbone, and a linear head at every position."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from lungate.errors import LungateError
from lungate.imaging.lungs import CROP, lungs_only
from lungate_training import augment
from lungate_training.crops import Crops
from lungate_training.data.contrasts import log_priors, with_contrast
from lungate_training.data.films import Film
from lungate_training.models.base import Backbone, Batch, Config, Lessons, Material, Model, balanced, stack


class ClassifierConfig(Config):
    kind: Literal["classifier"] = "classifier"
    backbone: Backbone
    size: int = CROP
    dropout: float = 0.1
    within_sources: bool = True  # see data/contrasts.py
    # A class that is a kind of another has that one's logit, plus whatever is learned to set them apart.
    lookalikes: dict[str, str] = Field(default_factory=lambda: {"covid": "pneumonia"})
    blind_to_lookalikes: bool = False  # see no film of such a class, so that it stays new to the features
    child_weight: float = 0.35
    # Public pneumonia films are mostly dense. So this share of normal films is given faint haze, and called pneumonia.
    haze: float = Field(0.25, ge=0, lt=1)
    retone: float = 1.5  # how far the look of a film is varied

    def build(self, classes: Sequence[str], *, pretrained: bool = False) -> "Classifier":
        return Classifier(self, classes, pretrained)

    def lookalikes_among(self, classes: Sequence[str]) -> dict[str, str]:
        return {kind: parent for kind, parent in self.lookalikes.items() if kind in classes and parent in classes}

    def lessons(self, material: Material) -> Lessons:
        classes, lookalikes = material.classes, self.lookalikes_among(material.classes)
        if len(classes) < 2:
            raise LungateError(f"a classifier needs two classes, and the training split has only {classes[0]}")
        blind = self.blind_to_lookalikes and len(classes) - len(lookalikes) > 1
        films = [film for film in material.films if not (blind and film.label in lookalikes)]
        films = with_contrast(films) if self.within_sources else films
        if unlearned := set(classes) - {film.label for film in films} - set(lookalikes):
            raise LungateError(
                f"no source has {', '.join(sorted(unlearned))} beside another class, so a model could only learn to "
                "recognise the source. Add such films, or accept that with --set model.within_sources=false."
            )
        return Lessons(films, _Batches(self, films, material))


class Classifier(Model):
    OUTPUTS = ("logits", "activation", "features")
    inherit: Tensor

    def __init__(self, config: ClassifierConfig, classes: Sequence[str], pretrained: bool) -> None:
        super().__init__()
        self.backbone = config.backbone.build(pretrained=pretrained)
        self.dropout = nn.Dropout2d(config.dropout)
        self.head = nn.Conv2d(self.backbone.feature_info.channels()[-1], len(classes), 1)
        for weight in self.head.parameters():
            nn.init.zeros_(weight)
        inherit = torch.eye(len(classes))
        for kind, parent in config.lookalikes_among(classes).items():
            inherit[classes.index(kind), classes.index(parent)] = 1
        self.register_buffer("inherit", inherit[..., None, None], persistent=False)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits are the activation map's mean, so the map is exactly what was weighed.

        The features are the third stage's. Later ones keep little but the known classes, so nothing looks new in
        them, and earlier ones tell of the scanner.
        """
        stages = self.backbone(image)
        activation = functional.conv2d(self.head(self.dropout(stages[-1])), self.inherit)
        return activation.mean((2, 3)), activation, stages[:3][-1].mean((2, 3))

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        return {"class": functional.cross_entropy(self(batch["image"])[0].float() + batch["prior"], batch["label"])}

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        return [{"params": self.backbone.parameters(), "lr": rate}, {"params": self.head.parameters(), "lr": 5 * rate}]


class _Batches:
    def __init__(self, config: ClassifierConfig, films: Sequence[Film], material: Material) -> None:
        self.config, self.crops, classes = config, Crops(films, material.segmenter), material.classes
        self.labels = np.array([classes.index(film.label) for film in films])
        weights = balanced([(film.source, film.label) for film in films], 0.75)
        weights *= [config.child_weight if film.child else 1 for film in films]
        self.chances = weights / weights.sum()
        self.shown_as = np.eye(len(classes))  # the chance that a film of one class is shown as another
        if {"normal", "pneumonia"} <= set(classes):
            normal, pneumonia = classes.index("normal"), classes.index("pneumonia")
            self.shown_as[normal, [normal, pneumonia]] = 1 - config.haze, config.haze
        drawn = self.shown_as[self.labels] * len(films) * self.chances[:, None]
        self.priors = log_priors(films, drawn) * np.float32(config.within_sources)

    def __call__(self, rng: Generator, count: int) -> Batch:
        return stack([self._sample(rng, pick) for pick in rng.choice(len(self.labels), count, p=self.chances)])

    def _sample(self, rng: Generator, pick: int) -> dict[str, Any]:
        pixels, mask = self.crops[pick]
        label = rng.choice(len(self.shown_as), p=self.shown_as[self.labels[pick]])
        if label != self.labels[pick]:
            pixels = augment.haze(rng, pixels, mask)
        matrix = augment.placement(rng, CROP, degrees=8, zoom=(0.92, 1.1), shift=0.04)
        pixels = augment.retone(rng, augment.warp(pixels, matrix, None), self.config.retone)
        image = lungs_only(pixels, augment.warp(mask, matrix), self.config.size)
        return {"image": image, "label": label, "prior": self.priors[pick]}
