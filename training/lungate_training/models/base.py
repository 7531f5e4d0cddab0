"""What the trainer asks of every kind of model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from numpy.random import Generator
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from lungate.errors import LungateError
from lungate.imaging.picture import Array
from lungate_training.data.films import Film

Batch = dict[str, Array]


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


@dataclass(frozen=True)
class Material:
    """All that a model may learn from. It holds the training split only."""

    films: Sequence[Film]
    classes: tuple[str, ...]
    not_frontal: Sequence[Film] = ()
    segmenter: Path | None = None
    init: Path | None = None  # a trained run whose weights are the start


@dataclass(frozen=True)
class Lessons:
    films: Sequence[Film]  # those that `batch` draws on
    batch: Callable[[Generator, int], Batch]


class Model(nn.Module):
    """`forward` is the graph that is served, with outputs named by OUTPUTS. `losses` is how it learns."""

    OUTPUTS: tuple[str, ...]

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        """Named terms, whose sum is minimised. `progress` runs from 0 to 1 over the training."""
        raise NotImplementedError

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        return [{"params": [weight for weight in self.parameters() if weight.requires_grad], "lr": rate}]


class Backbone(Config):
    name: str  # in timm, with its pretrained tag
    stages: int = 5  # each halves the picture; later ones are dropped
    weights: str = "imagenet"  # or a local file, or "random"

    def build(self, *, pretrained: bool) -> Any:
        options: dict[str, Any] = {"features_only": True, "in_chans": 1, "out_indices": range(self.stages)}
        if not pretrained or self.weights == "random":
            return timm.create_model(self.name, **options)
        if self.weights != "imagenet":
            options["pretrained_cfg_overlay"] = {"file": self.weights}
        try:
            return timm.create_model(self.name, pretrained=True, **options)
        except (OSError, RuntimeError) as error:
            raise LungateError(
                f"the {self.weights} weights for {self.name} could not be loaded ({error}). "
                "Give a local file with --set model.backbone.weights=FILE."
            ) from error


def stack(samples: Sequence[dict[str, Any]]) -> Batch:
    return {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}


def balanced(groups: Sequence[object], power: float) -> Array:
    """Chances to draw each item, under which a group of n has a share in proportion to n ** power."""
    _, which, sizes = np.unique([str(group) for group in groups], return_inverse=True, return_counts=True)
    chances = sizes[which] ** (power - 1.0)
    return chances / (chances.sum() or 1)


def conv(inputs: int, outputs: int, kernel: int | tuple[int, int] = 3, stride: int = 1) -> nn.Sequential:
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    layer = nn.Conv2d(inputs, outputs, kernel, stride, ((rows - 1) // 2, (columns - 1) // 2), bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def doubled(features: Tensor) -> Tensor:
    return torch.nn.functional.interpolate(features, scale_factor=2.0)
