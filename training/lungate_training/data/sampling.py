"""Drawing batches at random."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from lungate.arrays import Array
from lungate_training.data.training_set import TrainingSet

Batch = dict[str, Array]


class Sampler(ABC):
    """What one kind of model learns from."""

    epoch_size: int  # how many draws make an epoch

    @abstractmethod
    def __init__(self, config: Any, data: TrainingSet) -> None:
        """`data` is what `select` kept."""

    @staticmethod
    @abstractmethod
    def select(config: Any, data: TrainingSet) -> TrainingSet:
        """The films that this model can learn from. Raises `LungateError` if they are not enough."""

    @abstractmethod
    def batch(self, rng: Generator, count: int) -> Batch:
        """It depends on `rng` alone, so that a resumed run sees the batches of an unbroken one."""


def stack(samples: Sequence[dict[str, Any]]) -> Batch:
    return {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}


def balanced(groups: Sequence[object], power: float) -> Array:
    """Chances to draw each item, under which a group of n has a share in proportion to n ** power."""
    _, which, sizes = np.unique([str(group) for group in groups], return_inverse=True, return_counts=True)
    chances = sizes[which] ** (power - 1.0)
    return chances / (chances.sum() or 1)
