"""Scoring films with an experiment's trained model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lungate.arrays import Array
from lungate.releases.fusion import log_odds
from lungate_training.data.films import Film
from lungate_training.data.inputs import ModelInputs, Segmenter
from lungate_training.engine import checkpoint
from lungate_training.models.classifier.network import Classifier

_BATCH_PIXELS = 2**19


@dataclass(frozen=True)
class TrainedModel:
    """It is used directly: there is no gate, calibration or threshold here."""

    folder: Path
    segmenter: Segmenter
    device: torch.device

    @cached_property
    def model(self) -> Any:
        model, _ = checkpoint.load(self.folder)
        return model.requires_grad_(False).to(self.device).to(memory_format=torch.channels_last)

    def _batches(self, films: Sequence[Film]) -> Iterator[Tensor]:
        config = self.model.config
        images = iter(ModelInputs(films, config.input, self.segmenter))
        while batch := list(islice(images, 1 + _BATCH_PIXELS // config.size**2)):
            yield torch.from_numpy(np.stack(batch)).to(self.device)

    def logits(self, films: Sequence[Film]) -> Array:
        return torch.cat([self.model.learned(batch) for batch in self._batches(films)]).cpu().numpy()

    def answers(self, films: Sequence[Film]) -> tuple[Array, Array]:
        """The true and the likeliest class of each film, as places in the recipe's `model.learns`."""
        return np.array([self.model.head_indices[film.label] for film in films]), self.logits(films).argmax(1)

    def scores(self, films: Sequence[Film]) -> Array:
        """A classifier's log-odds of the first thing that it learns, or a GAN's anomaly score."""
        if isinstance(self.model, Classifier):
            return log_odds(self.logits(films), 0)
        return torch.cat([self.model(batch)[0][:, 0] for batch in self._batches(films)]).cpu().numpy()
