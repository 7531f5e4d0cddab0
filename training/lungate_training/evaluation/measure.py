"""What the commands that measure a release all do."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lungate.errors import LungateError
from lungate.inference.local import LocalBackend
from lungate.pipeline.screening import Pipeline
from lungate.plurals import counted
from lungate.releases.manifest import Release
from lungate.releases.repository import locate
from lungate.tables.options import AS_IT_COMES, TableOptions
from lungate_training.data.account import Account
from lungate_training.data.classes import Classes
from lungate_training.data.films import Film, load_films
from lungate_training.data.joining import INCIDENTAL
from lungate_training.data.opacity import OpacityLabels
from lungate_training.evaluation.cases import Screening, screen_films
from lungate_training.evaluation.figures import Figures, figures
from lungate_training.evaluation.groups import groups_of
from lungate_training.evaluation.labels import check_labels
from lungate_training.evaluation.selection import select, trained_on


def open_pipeline(root: Path | None, name: str | None) -> Pipeline:
    return Pipeline.open(LocalBackend(), *locate(root, name))


def load_labelled(
    data: Path,
    *releases: Release,
    reading: TableOptions = AS_IT_COMES,
    by: Sequence[str] = (),
    account: Account | None = None,
) -> list[Film]:
    """The films, with the columns of these releases' findings, and no label that they do not know."""
    findings = sorted({name for release in releases for name in release.heads.findings})
    heads = [release.heads.classes for release in releases if release.heads.classes]
    known = Classes(tuple(name for head in heads for name in head.names), heads[0].target if heads else None)
    films = load_films(data, reading, findings=findings, classes=known, by=by, account=account)
    for release in releases:
        if classes := release.heads.classes:
            check_labels(films, classes.names, classes.target)
        if release.gives_extent and any(film.opacity != OpacityLabels() for film in films):
            continue
        if not any(film.findings or (film.label and classes) for film in films):
            wanted = ", ".join(release.heads.findings)
            raise LungateError(f"{data} has no column for any finding of {release.name}: {wanted}")
    return films


def measure(
    pipeline: Pipeline, films: Sequence[Film], split: str | None, by: Sequence[str] = ()
) -> tuple[Figures, Screening]:
    selection = select([pipeline.release], films, split)
    groups_of(selection.films, by)  # which refuses too many groups before the long work
    screening, left_out = screen_films(selection.films, pipeline), selection.sentence
    if screening.incidental:
        left_out += f" Left out {counted(len(screening.incidental), 'film')} {INCIDENTAL}."
    chosen = {"split": selection.description, "left_out": selection.counts, "left_out_text": left_out}
    return figures(pipeline.release, screening, by) | chosen, screening


def gate_figures(pipeline: Pipeline, pictures: Sequence[Film]) -> Figures:
    """How many pictures that are no frontal chest get no score, of those that the gate never learned from."""
    segmenter = pipeline.release.segmenter
    if segmenter.fingerprints is None:
        learned = [film for film in pictures if film.split == "train" and segmenter.saw(film.label)]
    else:
        learned = trained_on(pictures, [segmenter.fingerprints])
    places = {film.where for film in learned}
    new = [film for film in pictures if film.where not in places]
    refused = Counter(film.label for film, _ in screen_films(new, pipeline.networks).refused)
    rows: Figures = {}
    for kind, count in sorted(Counter(film.label for film in new).items()):
        name = kind if segmenter.saw(kind) else f"{kind}, a kind left out of training"
        rows[name] = {"pictures": count, "refused": refused[kind]}
    return rows | {"all": {"pictures": len(new), "refused": refused.total()}, "left_out_as_trained_on": len(learned)}
