"""What the trainer asks of every kind of model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from lungate.arrays import Array
from lungate.releases.model import Input, Output
from lungate_training.data.films import Film

Batch = dict[str, Array]


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ModelConfig(Config):
    """The settings of one kind of model, and what a release needs to know of it."""

    size: int  # of its square input

    @property
    def input(self) -> Input:
        raise NotImplementedError

    def outputs(self, classes: Sequence[str]) -> dict[str, Output]:
        """By tensor name, in the order of the network's `forward`. A model that is not served has none."""
        return {}

    def lookalikes_among(self, classes: Sequence[str]) -> dict[str, str]:
        """Each class that is a kind of another, with that other."""
        return {}


@dataclass(frozen=True)
class TrainingSet:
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
    epoch: int  # how many draws make one


class Model(nn.Module):
    """`forward` is the graph that is served, with outputs named by OUTPUTS. `losses` is how it learns."""

    OUTPUTS: tuple[str, ...]

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        """Named terms, whose sum is minimised. `progress` runs from 0 to 1 over the training."""
        raise NotImplementedError

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        return [{"params": [weight for weight in self.parameters() if weight.requires_grad], "lr": rate}]

    def freeze(self, share: float) -> None:
        """Training mode, with this share of the layers fixed, counting from the input. The last one always learns."""
        layers = [layer for layer in self.train().modules() if list(layer.parameters(recurse=False))]
        for layer in layers[: min(round(share * len(layers)), len(layers) - 1)]:
            layer.eval().requires_grad_(False)


def stack(samples: Sequence[dict[str, Any]]) -> Batch:
    return {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}


def balanced(groups: Sequence[object], power: float) -> Array:
    """Chances to draw each item, under which a group of n has a share in proportion to n ** power."""
    _, which, sizes = np.unique([str(group) for group in groups], return_inverse=True, return_counts=True)
    chances = sizes[which] ** (power - 1.0)
    return chances / (chances.sum() or 1)
