"""What a CycleGAN learns from: unpaired whole films of its two classes."""

import numpy as np
from numpy.random import Generator

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate_training.data.inputs import ModelInputs
from lungate_training.data.sampling import Batch, Sampler
from lungate_training.data.training_set import TrainingSet
from lungate_training.models.cyclegan.config import CycleganConfig


def to_full_range(pixels: Array) -> Array:
    """From -1 to 1 and otherwise unchanged, so that what is made from it reads as any film does."""
    return (2 * (pixels - pixels.min()) / (np.ptp(pixels) + 1e-6) - 1)[None]


class CycleganSampler(Sampler):
    @staticmethod
    def select(config: CycleganConfig, data: TrainingSet) -> TrainingSet:
        data = data.keep(lambda film: film.label in config.pair, otherwise="the class is not in model.pair")
        if len({film.label for film in data.films}) < 2:
            raise LungateError(f"the training split lacks two classes {' and '.join(config.pair)}: see model.pair")
        return data

    def __init__(self, config: CycleganConfig, data: TrainingSet) -> None:
        self.inputs = ModelInputs(data.films, config.input, data.segmenter)
        labels = np.array([film.label for film in data.films])
        self.sides = {side: np.flatnonzero(labels == label) for side, label in zip("ab", config.pair, strict=True)}
        self.epoch_size = max(map(len, self.sides.values()))

    def batch(self, rng: Generator, count: int) -> Batch:
        return {
            side: np.stack([to_full_range(self.inputs.pixels(int(pick))[0]) for pick in rng.choice(indices, count)])
            for side, indices in self.sides.items()
        }
