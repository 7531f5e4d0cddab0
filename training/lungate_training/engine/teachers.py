"""Distillation: larger models say what each clean film shows, and the model in training learns to say the same."""

from collections.abc import Sequence
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn import functional

from lungate.errors import LungateError
from lungate_training.engine import checkpoint
from lungate_training.engine.checkpoint import Record
from lungate_training.models.opacity.config import OpacityConfig


class Teachers:
    def __init__(self, runs: Sequence[Path], student: Record, accelerator: Accelerator) -> None:
        self.accelerator, self.models = accelerator, []
        for run in runs:
            model, record = checkpoint.load(run)
            if not isinstance(student.recipe.model, OpacityConfig) or record.recipe.model.kind != "opacity":
                raise LungateError(f"{run} cannot teach this run: both must be of opacity")
            self.models.append((model.to(accelerator.device).to(memory_format=torch.channels_last), record))

    @torch.no_grad()
    def answers(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Their mean for each output, under its name with `teacher_` in front. Features are each model's own."""
        means: dict[str, Tensor] = {}
        for model, record in self.models:
            clean = batch["clean"].to(self.accelerator.device, non_blocking=True)
            with self.accelerator.autocast():
                outputs = model(functional.interpolate(clean, record.recipe.model.input.size, mode="bilinear"))
            for name, output in zip(record.outputs, outputs, strict=True):
                if output.ndim == clean.ndim:
                    output = functional.interpolate(output, batch["lungs"].shape[2:], mode="bilinear")
                if name != "features":
                    means[f"teacher_{name}"] = means.get(f"teacher_{name}", 0) + output.float() / len(self.models)
        return means
