"""What `evaluate` and `audit` both do."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lungate.errors import LungateError
from lungate.inference.local import LocalBackend
from lungate.pipeline.screening import Pipeline
from lungate.releases.manifest import Release
from lungate.releases.repository import locate
from lungate_training.data.films import Film
from lungate_training.evaluation.cases import check_labels, screen_films
from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.predictions import Predictions


def open_pipeline(root: Path | None, name: str | None) -> Pipeline:
    repository, release = locate(root, name)
    return Pipeline.open(LocalBackend(), repository, release)


def default_split(releases: Sequence[Release], films: Sequence[Film]) -> str:
    """The test split if a release was fitted on any of these sources, and else every film."""
    counts = [release.calibration.films for release in releases]
    counts += [model.films for release in releases for model in release.models.files]
    return "test" if {source for count in counts for source in count} & {film.source for film in films} else "all"


def measure(pipeline: Pipeline, films: Sequence[Film], split: str | None) -> tuple[Predictions, str]:
    release = pipeline.release
    check_labels(films, release.models.classes, release.target)
    split = split or default_split([release], films)
    if not (chosen := [film for film in films if split in ("all", film.split)]):
        raise LungateError(f"no film is in the {split} split. If the release never saw these films, use --split all.")
    sheet = Predictions(release, screen_films(chosen, pipeline.runner, release))
    return sheet, "every film given" if split == "all" else f"the {split} split"


def gate_figures(pipeline: Pipeline, pictures: Sequence[Film]) -> Figures:
    """How many not-frontal pictures get no score: held-out ones of known kinds, and all of a kind never trained on."""
    models = pipeline.release.models
    unseen = [film for film in pictures if film.split != "train" or not models.segmenter.saw(film.label)]
    refused = Counter(film.label for film, _ in screen_films(unseen, pipeline.runner, models).refused)
    kinds = Counter(film.label for film in unseen)
    names = {
        kind: kind if models.segmenter.saw(kind) else f"{kind}, a kind left out of training" for kind in sorted(kinds)
    }
    rows = {name: {"pictures": kinds[kind], "refused": refused[kind]} for kind, name in names.items()}
    return rows | {"all": {"pictures": len(unseen), "refused": refused.total()}}
