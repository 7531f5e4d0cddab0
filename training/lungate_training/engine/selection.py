"""What a recipe may learn from, of a whole data set."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lungate.errors import LungateError
from lungate.releases.model import Role
from lungate.results.extent import OPACITY
from lungate.tables.labels import class_name
from lungate.tables.options import AS_IT_COMES, TableOptions
from lungate_training.data.classes import Classes
from lungate_training.data.duplicates import FindCopies, near_duplicates
from lungate_training.data.films import Film, load_films
from lungate_training.data.inputs import Segmenter
from lungate_training.data.labels import stray_labels
from lungate_training.data.rows import findings_in
from lungate_training.data.synthetic import load_synthetic
from lungate_training.data.training_set import TrainingSet, training_split
from lungate_training.models.findings.config import FindingsConfig
from lungate_training.models.opacity.config import OpacityConfig
from lungate_training.models.recipe import Recipe

log = logging.getLogger(__name__)


def load_for(recipe: Recipe, origin: Path, reading: TableOptions = AS_IT_COMES) -> list[Film]:
    """The films, with any findings that the recipe learns."""
    if isinstance(recipe.model, OpacityConfig):
        return load_films(origin, reading, findings=[OPACITY])
    if not isinstance(recipe.model, FindingsConfig):
        named = tuple(map(class_name, recipe.classes))
        return load_films(origin, reading, classes=Classes(named, "covid" if "covid" in named else None))
    if not (findings := recipe.model.findings or findings_in(origin, reading)):
        raise LungateError(f"{origin} has no finding to learn: give a manifest with a column of 1 and 0 for each")
    return load_films(origin, reading, findings=findings)


def with_findings(recipe: Recipe, data: TrainingSet) -> Recipe:
    """The recipe with its findings named. To learn one, some training films must have it and some must lack it."""
    if not isinstance(recipe.model, FindingsConfig):
        return recipe
    names = recipe.model.findings or sorted({name for film in data.films for name in film.findings})
    learnable = [name for name in names if {True, False} <= {film.findings.get(name) for film in data.films}]
    if others := [name for name in names if name not in learnable]:
        problem = f"the training split needs films with and without {', '.join(others)}"
        if recipe.model.findings or not learnable:
            raise LungateError(f"{problem}: see model.findings")
        log.warning("Not every column can be learned: %s", problem)
    log.info("The findings are %s", ", ".join(learnable))
    return recipe.replace_in_model(findings=learnable)


def training_set(
    recipe: Recipe, films: Sequence[Film], segmenter: Segmenter, find_copies: FindCopies = near_duplicates
) -> TrainingSet:
    if unknown := {*recipe.sources, *recipe.without_sources} - {film.source for film in films}:
        raise LungateError(f"the data has no source called {', '.join(sorted(unknown))}")
    kept, left_out = training_split(films, find_copies)
    data = TrainingSet(kept, (), segmenter, left_out=left_out)
    data = data.keep(
        lambda film: film.source not in recipe.without_sources, otherwise="the source is in without_sources"
    )
    if recipe.classes:
        named = set(map(class_name, recipe.classes))
        data = data.keep(lambda film: film.label in named, otherwise="the label is not in classes")
        if missing := named - {film.label for film in data.films}:
            raise LungateError(f"no training film is of the class {', '.join(sorted(missing))}: see classes")
    data = replace(data, classes=tuple(sorted({film.label for film in data.films if film.label})))
    if recipe.sources:
        data = data.keep(lambda film: film.source in recipe.sources, otherwise="the source is not in sources")
    if not data.films:
        raise LungateError("the data has no film in the training split")
    return data


def check_classes(recipe: Recipe, data: TrainingSet) -> None:
    """Refuse to make a class of a label that nobody meant as one."""
    has_classes = any(output.role == Role.CLASS_LOGITS for output in recipe.model.outputs(data.classes).values())
    if has_classes and not recipe.classes and (problems := stray_labels(data.films)):
        raise LungateError(
            f"the label {'; '.join(problems)}. Correct those rows, or name the labels that are classes with "
            "--set classes=A,B: films with any other are then left out."
        )


def with_synthetic(data: TrainingSet, folder: Path) -> TrainingSet:
    kept, left_out = load_synthetic(folder, data.films)
    return replace(data, films=[*data.films, *kept], left_out=[*data.left_out, *left_out])


def with_not_frontal(data: TrainingSet, folder: Path) -> TrainingSet:
    kept, left_out = training_split(load_films(folder))
    return replace(data, not_frontal=kept, left_out=[*data.left_out, *left_out])
