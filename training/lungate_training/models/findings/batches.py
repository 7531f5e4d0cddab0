"""What a classifier of findings learns from: augmented films, and those of their findings that are known."""

from typing import Any

import numpy as np
from numpy.random import Generator

from lungate.errors import LungateError
from lungate.pipeline.preprocess import normalise
from lungate_training.data import augment
from lungate_training.data.inputs import ModelInputs
from lungate_training.data.sampling import Batch, Sampler, stack
from lungate_training.data.training_set import TrainingSet
from lungate_training.models.findings.config import FindingsConfig


class FindingsSampler(Sampler):
    @staticmethod
    def select(config: FindingsConfig, data: TrainingSet) -> TrainingSet:
        names = set(config.findings)
        data = data.keep(lambda film: not names.isdisjoint(film.findings), otherwise="none of the findings is known")
        if not data.films:
            raise LungateError("no training film is known to have or to lack a finding")
        return data

    def __init__(self, config: FindingsConfig, data: TrainingSet) -> None:
        self.input, self.epoch_size = config.input, len(data.films)
        self.inputs = ModelInputs(data.films, self.input, data.segmenter)
        cells = [[film.findings.get(name, np.nan) for name in config.findings] for film in data.films]
        self.known = np.isfinite(cells).astype(np.float32)
        self.present = np.nan_to_num(np.array(cells, np.float32))

    def batch(self, rng: Generator, count: int) -> Batch:
        return stack([self._sample(rng, pick) for pick in rng.integers(self.epoch_size, size=count).tolist()])

    def _sample(self, rng: Generator, pick: int) -> dict[str, Any]:
        pixels, mask = self.inputs.pixels(pick)
        pixels, matrix = augment.rescan(rng, pixels, strength=0.5)
        if mask is not None:
            mask = augment.warp(mask, matrix)
        return {"image": normalise(self.input, pixels, mask), "present": self.present[pick], "known": self.known[pick]}
