"""What a recipe may learn from, of a whole data set."""

from collections.abc import Sequence
from dataclasses import replace

from lungate.errors import LungateError
from lungate_training.data.duplicates import training_films
from lungate_training.data.films import Film
from lungate_training.data.inputs import Segmenter
from lungate_training.data.training_set import TrainingSet
from lungate_training.models.recipe import Recipe


def training_set(recipe: Recipe, films: Sequence[Film], segmenter: Segmenter) -> TrainingSet:
    if unknown := {*recipe.sources, *recipe.without_sources} - {film.source for film in films}:
        raise LungateError(f"the data has no source called {', '.join(sorted(unknown))}")
    data = TrainingSet(training_films(films), (), segmenter)
    data = data.keep(lambda film: film.source not in recipe.without_sources)
    data = replace(data, classes=tuple(sorted({film.label for film in data.films})))
    if recipe.sources:
        data = data.keep(lambda film: film.source in recipe.sources)
    if not data.films:
        raise LungateError("the data has no film in the training split")
    return data
