"""Early stopping, on a tenth of the training patients."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors
from accelerate import Accelerator

from lungate.errors import LungateError
from lungate_training.data.films import patient_hash
from lungate_training.data.sampling import Sampler
from lungate_training.data.training_set import TrainingSet
from lungate_training.engine import checkpoint
from lungate_training.engine.loading import as_tensors
from lungate_training.engine.validation import TOTAL, measure
from lungate_training.models.base import Model

FILE = "best.safetensors"


def hold_back(data: TrainingSet) -> tuple[TrainingSet, TrainingSet]:
    """What is learned from, and what is watched. Each class is in both."""
    held: set[str] = set()
    for label in {film.label for film in data.films}:
        patients = sorted({film.group for film in data.films if film.label == label}, key=patient_hash)
        if len(patients) < 2:
            raise LungateError(f"early stopping needs two patients with {label}: add films, or --set patience=0")
        held.update(patients[::10])
    learned = [film for film in data.films if film.group not in held]
    watched = [film for film in data.films if film.group in held]
    return replace(data, films=learned), replace(data, films=watched, left_out=())


class EarlyStopping:
    """Its only state is the best weights on disk, so a resumed run stops where an unbroken one would."""

    def __init__(self, accelerator: Accelerator, model: Model, watched: Sampler, run: Path) -> None:
        self.accelerator, self.model, self.watched, self.file = accelerator, model, watched, run / FILE
        self.loss, self.epoch = np.inf, 0
        if self.file.exists():
            with safetensors.safe_open(self.file, "pt") as file:
                self.loss, self.epoch = float(file.metadata()["loss"]), int(file.metadata()["epoch"])

    def epochs_since_best(self, epoch: int, batches: int, batch_size: int) -> int:
        """Measure the loss after `epoch`, on the same pictures each time."""
        loss = self._loss(batches, batch_size)
        if loss < self.loss:
            self.loss, self.epoch = loss, epoch
            if self.accelerator.is_main_process:
                checkpoint.write(self.file, self.model, {"loss": repr(loss), "epoch": str(epoch)})
        return epoch - self.epoch

    def _loss(self, batches: int, batch_size: int) -> float:
        rng = np.random.default_rng(0)
        loader = (as_tensors(self.watched.batch(rng, batch_size)) for _ in range(batches))
        return measure(self.accelerator, self.model, loader, progress=1)[TOTAL]
