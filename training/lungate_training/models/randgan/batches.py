"""What a RANDGAN learns from: one class's films as they are served, and noise."""

import numpy as np
from numpy.random import Generator

from lungate.errors import LungateError
from lungate_training.data.inputs import ModelInputs
from lungate_training.data.sampling import Batch, Sampler
from lungate_training.data.training_set import TrainingSet
from lungate_training.models.randgan.config import RandganConfig


class RandganSampler(Sampler):
    @staticmethod
    def select(config: RandganConfig, data: TrainingSet) -> TrainingSet:
        data = data.keep(lambda film: film.label == config.label, otherwise="the class is not model.label")
        if not data.films:
            raise LungateError(
                f"the training split has no {config.label} film: name a class with --set model.label=..."
            )
        if all(film.child for film in data.films):
            return data
        return data.keep(lambda film: not film.child, otherwise="the patient is a child")

    def __init__(self, config: RandganConfig, data: TrainingSet) -> None:
        self.images = np.stack(list(ModelInputs(data.films, config.input, data.segmenter)))
        self.latent, self.epoch_size = config.latent, len(data.films)

    def batch(self, rng: Generator, count: int) -> Batch:
        real, others = self.images[rng.integers(len(self.images), size=(2, count))]
        return {"real": real, "others": others, "noise": rng.standard_normal((count, self.latent), np.float32)}
