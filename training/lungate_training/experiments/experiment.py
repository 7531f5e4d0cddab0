"""What the experiments share: training recipes on chosen films, and scoring films with the runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lungate.errors import LungateError
from lungate_training.data.films import Film
from lungate_training.data.labels import stray_labels
from lungate_training.data.training_set import TrainingSet, training_films
from lungate_training.engine import trainer
from lungate_training.engine.runs import duplicate_rule
from lungate_training.engine.segmenters import open_segmenter, usual_segmenter
from lungate_training.engine.selection import training_set
from lungate_training.evaluation.bootstrap import Bootstrap, estimate, show
from lungate_training.evaluation.unseen import HALVES, half_of
from lungate_training.experiments.trained import TrainedModel
from lungate_training.models.recipe import Recipe
from lungate_training.models.registry import make_network, recipes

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
        if problems := stray_labels(self.training):
            raise LungateError(f"the label {'; '.join(problems)}. Correct those rows, or take them out.")

    def split(self, *names: str) -> list[Film]:
        """The three classes' films, of the sources that may be learned from."""
        films = [film for film in self.films if film.split in names and film.source not in self.unseen_sources]
        return [film for film in films if film.label in CLASSES and not film.refusal]

    @cached_property
    def training(self) -> list[Film]:
        """Every class, less copies of held-out films."""
        films = training_films(self.films, duplicate_rule(self.out))
        return [film for film in films if film.source not in self.unseen_sources]

    def main_source(self, label: str) -> str:
        """The source with most test films of a class."""
        sources = [film.source for film in self.split("test") if film.label == label]
        return max(sorted(set(sources)), key=sources.count)

    def recipe(self, name: str) -> Recipe:
        return recipes(self.quick)[name].replace(without_sources=self.unseen_sources)

    def _with_settings(self, recipe: Recipe) -> Recipe:
        """The user has the last word, after the experiment's own changes."""
        settings = [setting.partition(":") for setting in self.settings]
        return recipe.changed([change for pattern, _, change in settings if fnmatch(recipe.name, pattern)])

    def check_weights(self, name: str) -> None:
        """Missing pretrained weights should stop an experiment now, and not in an hour."""
        make_network(self._with_settings(self.recipe(name)).model, CLASSES, pretrained=True)

    def train(
        self,
        recipe: Recipe,
        run: str = "",
        *,
        films: Sequence[Film] = (),
        segmenter: TrainedModel | None = None,
        init: TrainedModel | None = None,
    ) -> TrainedModel:
        """Train on `films`, or else on all that the recipe allows. A finished run is kept, so an experiment resumes."""
        recipe, folder = self._with_settings(recipe), self.out / (run or recipe.name)
        opened = open_segmenter(segmenter.folder if segmenter else usual_segmenter(recipe, self.out))
        if films:
            data = TrainingSet(films, tuple(sorted({film.label for film in self.training})), opened)
        else:
            data = training_set(recipe, self.films, opened, duplicate_rule(self.out))
        accelerator = trainer.start()
        trainer.train(accelerator, recipe, data, folder, init=init.folder if init else None, validation=self.films)
        return TrainedModel(folder, opened, accelerator.device)

    def unseen(self, *runs: TrainedModel) -> list[str]:
        """COVID against normal films of the unseen sources, by the runs' summed scores."""
        cells = []
        for half in HALVES[::-1]:
            films = [film for film in half_of(self.films, self.unseen_sources, "covid", half) if not film.refusal]
            cells.append(auc(films, sum(run.scores(films) for run in runs)) if films else "-")
        return cells


def sample(films: Sequence[Film], count: int, seed: int = 0) -> list[Film]:
    """The same ones in whatever order they are given, and the fewer among the more."""
    ordered = sorted(films, key=lambda film: film.digest)
    return [ordered[pick] for pick in np.random.default_rng(seed).permutation(len(ordered))[:count]]


def bootstrap_of(films: Sequence[Film]) -> Bootstrap:
    return Bootstrap([film.group for film in films])


def auc(films: Sequence[Film], scores: Any) -> str:
    positive = np.array([film.label == "covid" for film in films])
    return show(estimate(bootstrap_of(films).auc(scores, positive, ~positive)))


def spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):.3f} ± {np.std(values):.3f}"
