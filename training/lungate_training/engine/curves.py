"""A run's loss and validation curves, which it keeps in `curves.csv`."""

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path

from accelerate import Accelerator
from torch import Tensor

from lungate.errors import LungateError
from lungate.files import write_atomically
from lungate_training.engine.trackers import Tracker
from lungate_training.engine.validation import TOTAL, Validation, mean_losses

FILE = "curves.csv"
Point = dict[str, float]  # `step`, `learning_rate`, and such as `train/loss` and `validation/dice`
_MOST_POINTS = 500
_POINTS_PER_VALIDATION = 5
_MOST_VALIDATION_BATCHES = 64


class Curves:
    def __init__(
        self,
        accelerator: Accelerator,
        run: Path,
        steps: int,
        validation: Validation | None,
        trackers: Sequence[Tracker],
        points: list[Point],
    ) -> None:
        """`points` are those that a resumed run had saved."""
        self.points, self._trackers = points, trackers
        self._accelerator, self._run, self._steps, self._validation = accelerator, run, steps, validation
        self._every = 10 * math.ceil(steps / 10 / _MOST_POINTS)
        self._recent: list[dict[str, Tensor]] = []  # each step's losses since the last point

    def add(self, step: int, losses: dict[str, Tensor], learning_rate: float, *, last: bool) -> None:
        """Every process calls this after every step."""
        self._recent.append(losses)
        if step % self._every and not last:
            return
        self.check_finite(step)
        point = {"step": step, "learning_rate": learning_rate}
        point |= _named("train", mean_losses(self._accelerator, self._recent))
        self._recent.clear()
        between_validations = min(self._steps, self._every * _POINTS_PER_VALIDATION)
        if self._validation and (last or step % between_validations == 0):
            # A batch for every ten steps, so that validation takes a few percent of a run of any length.
            count = min(math.ceil(between_validations / 10), _MOST_VALIDATION_BATCHES)
            point |= _named("validation", self._validation.losses(count, (step - 1) / self._steps))
        self.points.append(point)
        if self._accelerator.is_main_process:
            self._write()
        for tracker in self._trackers:
            tracker.send(self.points)

    def check_finite(self, step: int) -> None:
        """Stop a run that has diverged since the last point."""
        if not all(map(math.isfinite, mean_losses(self._accelerator, self._recent).values())):
            raise LungateError(f"{self._run} diverged by step {step}: lower its learning_rate")

    def summary(self) -> str:
        """The latest losses, for the log."""
        shown = {name: value for point in self.points[-1:] for name, value in point.items() if "train/" in name}
        for point in self.points:
            if (total := f"validation/{TOTAL}") in point:
                shown[total] = point[total]
        return "  ".join(f"{name.removeprefix('train/')} {value:.4f}" for name, value in shown.items())

    def _write(self) -> None:
        columns = dict.fromkeys(name for point in self.points for name in point)
        table = csv.DictWriter(text := io.StringIO(), list(columns))
        table.writeheader()
        table.writerows(self.points)
        write_atomically(self._run / FILE, text.getvalue().encode(), durable=False)


def _named(split: str, losses: dict[str, float]) -> Point:
    return {f"{split}/{name}": value for name, value in losses.items()}
