"""A lung U-Net with a channel for each mask style. Its encoder also gives the gate's verdict."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.imaging.geometry import resize
from lungate.imaging.image import SIZE
from lungate.pipeline import gate
from lungate.pipeline.lungs import MASK_STYLES
from lungate.releases.model import Input, Output, Role
from lungate_training.data import augment
from lungate_training.data.crops import standardise
from lungate_training.data.films import Film
from lungate_training.data.non_chests import non_chest
from lungate_training.models.backbones import Backbone
from lungate_training.models.base import Batch, Lessons, Model, ModelConfig, TrainingSet, balanced, stack
from lungate_training.models.blocks import Inception, Stages, conv, shapes


class SegmenterConfig(ModelConfig):
    kind: Literal["segmenter"] = "segmenter"
    backbone: Backbone | None = Backbone(name="mobilenetv3_large_100.ra_in1k")  # or none, for the decoder's mirror
    inception: bool = False  # inception and residual blocks, in place of each level's second convolution
    size: int = Field(160, gt=0, le=SIZE, multiple_of=32)
    widths: tuple[int, ...] = (64, 48, 32, 16)  # the decoder's, from coarse to fine
    unseen_kinds: tuple[str, ...] = ()  # of not-frontal pictures, kept out to test the gate on

    @property
    def input(self) -> Input:
        return Input(reads="film", size=(self.size, self.size), normalisation="standard")

    def outputs(self, classes: Sequence[str]) -> dict[str, Output]:
        return {"masks": Output(role=Role.LUNG_MASKS), "gate": Output(role=Role.GATE)}

    def build(self, classes: Sequence[str], *, pretrained: bool = False) -> "Segmenter":
        return Segmenter(self, pretrained)

    def lessons(self, data: TrainingSet) -> Lessons:
        others = [film for film in data.not_frontal if film.label not in self.unseen_kinds]
        outlined = [film for film in data.films if film.mask]
        return Lessons([*data.films, *others], _Batches(data.films, others, self.size), len(outlined))


class Segmenter(Model):
    OUTPUTS = ("masks", "gate")

    def __init__(self, config: SegmenterConfig, pretrained: bool) -> None:
        super().__init__()
        self.config, widths = config, config.widths
        below = [2 * widths[0], *widths]

        def block(inputs: int, width: int) -> nn.Sequential:
            second = Inception(width) if config.inception else conv(width, width)
            # A backbone's decoder is kept light where the picture is largest.
            return nn.Sequential(conv(inputs, width), *[second] * (width > widths[-1] or not config.backbone))

        if config.backbone:
            self.encoder = config.backbone.build(pretrained=pretrained)
            ups = [conv(a, b, 1).append(nn.Upsample(scale_factor=2)) for a, b in pairwise(below)]
        else:
            levels = [nn.Sequential(nn.MaxPool2d(2), block(a, b)) for a, b in pairwise(below[::-1])]
            self.encoder = Stages([block(1, widths[-1]), *levels])
            ups = [nn.Sequential(nn.ConvTranspose2d(a, b, 2, 2)) for a, b in pairwise(below)]
        *skips, deepest = (shape[0] for shape in shapes(self.encoder, config.size))
        self.bottom = conv(deepest, below[0], 1) if config.backbone else nn.Identity()
        self.ups = nn.ModuleList(ups)
        self.merges = nn.ModuleList(block(width + skip, width) for width, skip in zip(widths, skips[::-1], strict=True))
        self.masks = nn.Conv2d(config.widths[-1], len(MASK_STYLES), 1)
        self.gate = nn.Sequential(nn.Dropout(0.2), nn.Linear(deepest, gate.VERDICTS))

    def forward(self, image: Tensor, outlined: int | None = None) -> tuple[Tensor, Tensor]:
        """Mask logits for the first `outlined` pictures, and the gate's logits for all."""
        *skips, deepest = self.encoder(image)
        features = self.bottom(deepest[:outlined])
        for up, merge, skip in zip(self.ups, self.merges, skips[::-1], strict=True):
            features = merge(torch.cat([up(features), skip[:outlined]], 1))
        return self.masks(features), self.gate(deepest.mean((2, 3)))

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        drawn, style = batch["lungs"], batch["style"]
        masks, verdict = self(batch["image"], len(drawn))
        masks = functional.interpolate(masks.float(), drawn.shape[-2:], mode="bilinear")
        own = masks[torch.arange(len(drawn)), style]
        overlap = (own.sigmoid() * drawn).sum((1, 2))
        dice = (2 * overlap + 1) / (own.sigmoid().sum((1, 2)) + drawn.sum((1, 2)) + 1)
        # Whatever the style, what is drawn as lung belongs to the wider, served mask.
        missed = functional.softplus(-masks[:, 0]) * (drawn > 0.99) * (style != 0)[:, None, None]
        return {
            "dice": 1 - dice.mean(),
            "pixels": functional.binary_cross_entropy_with_logits(own, drawn) + 0.25 * missed.mean(),
            "gate": 0.15 * functional.cross_entropy(verdict, batch["verdict"], label_smoothing=0.01),
        }

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        fresh = [weight for name, weight in self.named_parameters() if not name.startswith("encoder.")]
        return [
            {"params": list(self.encoder.parameters()), "lr": rate / 3 if self.config.backbone else rate},
            {"params": fresh, "lr": rate},
        ]


class _Batches:
    """Five eighths outlined films; the rest teach the gate alone, and skip the decoder."""

    def __init__(self, films: Sequence[Film], others: Sequence[Film], size: int) -> None:
        self.films, self.others, self.size = films, others, size
        self.outlined = [film for film in films if film.mask]
        if not self.outlined:
            raise LungateError("a segmenter needs lung masks, and no training film has one in a 'mask' column")
        self.one_style = len({film.mask_style for film in self.outlined}) == 1  # which every channel then learns
        self.outlined_chances = balanced([film.source for film in self.outlined], 0.4)
        self.film_chances = balanced([(film.source, film.label, bool(film.mask)) for film in films], 0.7)
        # A lateral view is the stranger that most resembles a frontal one, and the one most often sent.
        weights = balanced([film.label for film in others], 0.5) * [1 + 2 * _is_lateral(film) for film in others]
        self.other_chances = weights / (weights.sum() or 1)

    def __call__(self, rng: Generator, count: int) -> Batch:
        picks = rng.choice(len(self.outlined), max(2, count * 5 // 8), p=self.outlined_chances)
        outlined = stack([self._outlined(rng, self.outlined[pick]) for pick in picks])
        rest = stack([self._for_gate(rng) for _ in range(max(1, count - len(picks)))])
        return outlined | {name: np.concatenate([outlined[name], rest[name]]) for name in rest}

    def _outlined(self, rng: Generator, film: Film) -> dict[str, Any]:
        picture = film.image()
        pixels, lungs = picture.pixels, film.lungs(picture)
        if rng.random() < 0.3:
            pixels = augment.consolidate(rng, pixels, lungs)
        image, matrix = self._vary(rng, pixels, gate.Pose())
        lungs = resize(augment.warp(lungs, matrix), (self.size, self.size))
        style = rng.integers(len(MASK_STYLES)) if self.one_style else MASK_STYLES.index(film.mask_style)
        return {"image": image, "verdict": 0, "lungs": lungs, "style": style}

    def _for_gate(self, rng: Generator) -> dict[str, Any]:
        pixels = self.films[rng.choice(len(self.films), p=self.film_chances)].image().pixels
        pose, draw = int(rng.integers(len(gate.POSES))), rng.random()
        if draw < 0.55:
            pose = verdict = pose if draw < 0.33 else 0
        elif draw < 0.83 and self.others:
            other = self.others[rng.choice(len(self.others), p=self.other_chances)]
            pixels, verdict = other.image().pixels, gate.LATERAL if _is_lateral(other) else gate.OTHER
            pose *= rng.random() < 0.35
        else:
            pixels, verdict = non_chest(rng, pixels), gate.OTHER
            pose *= rng.random() < 0.35
        return {"image": self._vary(rng, pixels, gate.POSES[pose])[0], "verdict": verdict}

    def _vary(self, rng: Generator, pixels: Array, pose: gate.Pose) -> tuple[Array, Array]:
        wild = rng.random() < 0.3
        zoom = (0.6, 1.25) if wild else (0.88, 1.12)
        matrix = augment.placement(rng, SIZE, degrees=20 if wild else 7, zoom=zoom, shift=0.1 if wild else 0.04)
        pixels = augment.retone(rng, pixels, rng.uniform(0.3, 1.2))
        pixels = augment.warp(pixels, matrix, [0.0, 0.0, None, None, 1.0, rng.random()][rng.integers(6)])
        if rng.random() < 0.2:
            pixels = augment.annotate(rng, pixels)
        return standardise(pose.apply(pixels), self.size), matrix


def _is_lateral(film: Film) -> bool:
    return "lateral" in film.label
