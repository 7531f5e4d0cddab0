"""What a classifier learns from: augmented films, with their classes' weights and priors."""

from typing import Any

import numpy as np
from numpy.random import Generator

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.pipeline.preprocess import normalise
from lungate_training.data import augment, marks
from lungate_training.data.contrasts import contrasting_sources, log_priors
from lungate_training.data.inputs import ModelInputs
from lungate_training.data.sampling import Batch, Sampler, balanced, stack
from lungate_training.data.training_set import TrainingSet
from lungate_training.models.classifier.config import ClassifierConfig

_CHILD_WEIGHT = 0.35  # children make up most public pneumonia films, and few of the patients who are screened


class ClassifierSampler(Sampler):
    @staticmethod
    def select(config: ClassifierConfig, data: TrainingSet) -> TrainingSet:
        learned, lookalikes = config.head_indices(data.classes), config.lookalikes_among(data.classes)
        if len(set(learned.values())) < 2:
            raise LungateError(f"a classifier needs two classes, and has only {'+'.join(learned)} to learn")
        needed = set(learned)
        data = data.keep(lambda film: film.label in learned, otherwise="the class is not in model.learns")
        if config.blind_to_lookalikes and len(learned) - len(lookalikes) > 1:
            needed -= set(lookalikes)
            why = f"model.blind_to_lookalikes keeps {' and '.join(lookalikes)} new to the model, for the anomaly score"
            data = data.keep(lambda film: film.label not in lookalikes, otherwise=why)
        if missing := needed - {film.label for film in data.films}:
            raise LungateError(f"no training film is of the class {', '.join(sorted(missing))}: see model.learns")
        if config.within_sources:
            sources = contrasting_sources(data.films)
            data = data.keep(lambda film: film.source in sources, otherwise="the source has only one class to learn")
        if unlearned := set(learned) - set(lookalikes) - {film.label for film in data.films}:
            raise LungateError(
                f"no source has {', '.join(sorted(unlearned))} beside another class, so a model could only learn to "
                "recognise the source. Add such films, or accept that with --set model.within_sources=false."
            )
        return data

    def __init__(self, config: ClassifierConfig, data: TrainingSet) -> None:
        films, indices = data.films, config.head_indices(data.classes)
        count = max(indices.values()) + 1
        self.config, self.input = config, config.input
        self.inputs = ModelInputs(films, self.input, data.segmenter)
        self.labels = np.array([indices[film.label] for film in films])

        self.copies = np.ones(len(films), int)
        if config.augmentation == "24-fold":
            self.copies[[film.label in config.lookalikes for film in films]] = augment.FOLDS
        self.epoch_size = int(self.copies.sum())
        weights = self.copies.astype(float)
        if config.within_sources:
            weights *= balanced([(film.source, film.label) for film in films], 0.75)
            weights *= [_CHILD_WEIGHT if film.child else 1 for film in films]
        self.chances = weights / weights.sum()

        self.shown_as = np.eye(count)  # the chance that a film of one class is shown as another
        if config.reads == "lungs" and {"normal", "pneumonia"} <= indices.keys():
            self.shown_as[indices["normal"], indices["normal"]] -= config.haze
            self.shown_as[indices["normal"], indices["pneumonia"]] += config.haze

        drawn = self.shown_as[self.labels] * len(films) * self.chances[:, None]
        self.priors = np.zeros(drawn.shape, np.float32)
        self.class_weights = np.ones(count, np.float32)
        if config.within_sources:
            self.priors = log_priors(films, drawn)
        elif config.class_weights:
            self.class_weights[:] = len(films) / count / drawn.sum(0)

    def batch(self, rng: Generator, count: int) -> Batch:
        return stack([self._sample(rng, pick) for pick in rng.choice(len(self.labels), count, p=self.chances).tolist()])

    def _sample(self, rng: Generator, pick: int) -> dict[str, Any]:
        pixels, mask = self.inputs.pixels(pick)
        label = rng.choice(len(self.shown_as), p=self.shown_as[self.labels[pick]])
        if mask is not None and label != self.labels[pick]:
            pixels = augment.haze(rng, pixels, mask)
        copy = int(rng.integers(self.copies[pick]))
        pixels, mask = self._augment(rng, pixels, mask, copy)
        if self.config.marks:
            if mask is not None and rng.random() < self.config.marks:
                tilt = augment.affine(len(pixels), rng.uniform(-25, 25), rng.uniform(0.85, 1.02, 2))
                pixels, mask = augment.warp(pixels, tilt, None), augment.warp(mask, tilt)
            pixels = marks.deface(rng, pixels, self.config.marks)
        image = normalise(self.input, pixels, mask)
        return {"image": image, "label": label, "prior": self.priors[pick], "weight": self.class_weights[label]}

    def _augment(self, rng: Generator, pixels: Array, mask: Array | None, copy: int) -> tuple[Array, Array | None]:
        match self.config.augmentation:
            case "scanner":
                pixels, matrix = augment.rescan(rng, pixels, self.config.retone)
            case "flips":
                matrix = augment.affine(len(pixels), rng.uniform(-10, 10), rng.choice([-1, 1], 2))
                pixels = augment.warp(pixels, matrix)
            case "24-fold" if copy:
                pixels, matrix = augment.one_of_24(rng, pixels, copy)
            case _:
                return pixels, mask
        return pixels, None if mask is None else augment.warp(mask, matrix)
