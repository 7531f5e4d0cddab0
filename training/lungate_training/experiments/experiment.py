"""What the experiments share: training recipes on chosen films, and scoring films with the runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.releases.fusion import log_odds
from lungate_training.data.crops import images_of, usual_segmenter
from lungate_training.data.duplicates import training_films
from lungate_training.data.films import Film
from lungate_training.engine import checkpoint, trainer
from lungate_training.evaluation import statistics
from lungate_training.evaluation.unseen import HALVES, half_of
from lungate_training.models.base import TrainingSet
from lungate_training.models.recipe import Recipe
from lungate_training.models.registry import make

CLASSES = ("covid", "normal", "pneumonia")
UNSEEN = ["Unseen AUC", "On the choosing half"]  # the columns that `Experiment.unseen` fills


@dataclass(frozen=True)
class Experiment:
    films: Sequence[Film]
    unseen_sources: Sequence[str]  # never trained on
    out: Path
    quick: bool
    settings: Sequence[str]  # each RECIPE:NAME=VALUE, where RECIPE may have wildcards

    def __post_init__(self) -> None:
        if unknown := set(self.unseen_sources) - {film.source for film in self.films}:
            raise LungateError(f"the data has no source called {', '.join(sorted(unknown))}")
        for split in ("train", "test"):
            if missing := set(CLASSES) - {film.label for film in self.split(split)}:
                raise LungateError(f"the papers need {', '.join(sorted(missing))} films in the {split} split")

    def split(self, *names: str) -> list[Film]:
        """The three classes' films, of the sources that may be learned from."""
        films = [film for film in self.films if film.split in names and film.source not in self.unseen_sources]
        return [film for film in films if film.label in CLASSES and not film.refusal]

    @cached_property
    def training(self) -> list[Film]:
        """Every class, less copies of held-out films."""
        return [film for film in training_films(self.films) if film.source not in self.unseen_sources]

    def main_source(self, label: str) -> str:
        """The source with most test films of a class."""
        sources = [film.source for film in self.split("test") if film.label == label]
        return max(sorted(set(sources)), key=sources.count)

    def recipe(self, name: str, settings: Sequence[str] = ()) -> Recipe:
        theirs = [text for pattern, _, text in (s.partition(":") for s in self.settings) if fnmatch(name, pattern)]
        left_out = f"without_sources={','.join(self.unseen_sources)}"
        return make(name, self.quick, [left_out, *settings, *theirs])

    def train(
        self, name: str, *settings: str, run: str = "", films: Sequence[Film] = (), **more: Any
    ) -> "TrainedModel":
        """`more` are parts of the `TrainingSet`. A finished run is kept, so an experiment resumes."""
        recipe, folder = self.recipe(name, settings), self.out / (run or name)
        classes = tuple(sorted({film.label for film in self.training}))
        data = TrainingSet(films, classes) if films else recipe.choose(self.films)
        data = replace(data, **more)
        if recipe.crops and not data.segmenter:
            data = replace(data, segmenter=usual_segmenter(self.out))
        accelerator = trainer.start()
        trainer.train(accelerator, recipe, data, folder)
        return TrainedModel(folder, data.segmenter, accelerator.device)

    def unseen(self, *runs: "TrainedModel") -> list[str]:
        """COVID against normal films of the unseen sources, by the runs' summed scores."""
        cells = []
        for half in HALVES[::-1]:
            films = [film for film in half_of(self.films, self.unseen_sources, "covid", half) if not film.refusal]
            cells.append(auc(films, sum(run.scores(films) for run in runs)) if films else "-")
        return cells


@dataclass(frozen=True)
class TrainedModel:
    """A trained model, used directly: there is no gate, calibration or threshold here."""

    folder: Path
    segmenter: Path | None
    device: torch.device

    @cached_property
    def model(self) -> Any:
        return (
            checkpoint.load(self.folder)[0].requires_grad_(False).to(self.device).to(memory_format=torch.channels_last)
        )

    def _batches(self, films: Sequence[Film]) -> Iterator[Tensor]:
        config = self.model.config
        images = images_of(films, config.reads, config.size, self.segmenter)
        while batch := list(islice(images, 1 + 2**19 // config.size**2)):
            yield torch.from_numpy(np.stack(batch)).to(self.device)

    def logits(self, films: Sequence[Film]) -> Array:
        return torch.cat([self.model.learned(batch) for batch in self._batches(films)]).cpu().numpy()

    def answers(self, films: Sequence[Film]) -> tuple[Array, Array]:
        """The true and the likeliest class of each film, as places in the recipe's `model.learns`."""
        return np.array([self.model.outputs[film.label] for film in films]), self.logits(films).argmax(1)

    def scores(self, films: Sequence[Film]) -> Array:
        """A GAN's anomaly score, or a classifier's log-odds of the first thing that it learns."""
        if self.model.config.kind == "classifier":
            return log_odds(self.logits(films), 0)
        return torch.cat([self.model(batch)[0][:, 0] for batch in self._batches(films)]).cpu().numpy()


def sample(films: Sequence[Film], count: int, seed: int = 0) -> list[Film]:
    """The same ones in whatever order they are given, and the fewer among the more."""
    ordered = sorted(films, key=lambda film: film.digest)
    return [ordered[pick] for pick in np.random.default_rng(seed).permutation(len(ordered))[:count]]


def with_interval(films: Sequence[Film], statistic: statistics.Statistic) -> str:
    return statistics.show(statistics.Bootstrap([film.group for film in films])(statistic))


def auc(films: Sequence[Film], scores: Any) -> str:
    positive = np.array([film.label == "covid" for film in films])
    return with_interval(films, statistics.auc(scores, positive, ~positive))


def spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):.3f} ± {np.std(values):.3f}"
