"""Checkpoints to a release, in a scratch repository."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungate.errors import LungateError
from lungate.inference.local import LocalBackend
from lungate.releases.manifest import ModelFile, Models, Release
from lungate.releases.model import Reads
from lungate.releases.publishing import stage
from lungate.releases.repository import Repository
from lungate_export.fitting.anomaly import fit_anomaly
from lungate_export.fitting.assembly import assemble
from lungate_export.fitting.classes import Goal
from lungate_export.onnx.from_pytorch import check_parity, to_onnx
from lungate_training.data.films import Film
from lungate_training.data.inputs import ModelInputs
from lungate_training.engine import checkpoint
from lungate_training.engine.segmenters import open_segmenter
from lungate_training.evaluation.cases import check_labels, screen_films
from lungate_training.models.classifier.config import ClassifierConfig
from lungate_training.models.randgan.config import RandganConfig

log = logging.getLogger(__name__)
_PARITY_FILMS = 16
_CLOUD_FILMS = 1000  # of each class


@dataclass(frozen=True)
class Run:
    path: Path
    record: checkpoint.Record


class Ensemble:
    """Runs that belong together. `base` lends what they lack, and with `join` its classifiers stay too."""

    def __init__(
        self, paths: Sequence[Path], target: str, base: Callable[[], tuple[Repository, Release]], *, join: bool = False
    ) -> None:
        runs = [Run(path, checkpoint.read_record(path)) for path in paths]
        segmenters, self.classifiers, self.randgans, cyclegans = (
            [run for run in runs if run.record.recipe.model.kind == kind]
            for kind in ("segmenter", "classifier", "randgan", "cyclegan")
        )
        if cyclegans:
            raise LungateError(
                f"{cyclegans[0].path} is a CycleGAN, which is for `lungate synthesise` and is not served"
            )
        if len(segmenters) > 1 or not (self.classifiers or join):
            raise LungateError("a release needs at most one segmenter, and classifiers: name some, or use --join")
        self.base, self.target, self.join = base, target, join
        self.classes = self.borrowed.classes if join else self.classifiers[0].record.classes
        self.segmenter = segmenters[0] if segmenters else None
        self.segmenter_file = segmenters[0].path if segmenters else self.borrowed_file(self.borrowed.segmenter)
        for run in self.classifiers + self.randgans:
            if run.record.recipe.crops and run.record.segmenter_checksum != checkpoint.checksum_of(self.segmenter_file):
                raise LungateError(f"{run.path} learned from another segmenter's lungs than {self.segmenter_file}")
        for run in self.classifiers:
            if run.record.classes != self.classes:
                raise LungateError(
                    f"the classes of {run.path} are not the other classifiers': {', '.join(self.classes)}"
                )
        if target not in self.classes:
            raise LungateError(
                f"the classes are {', '.join(self.classes)}: name the one to screen for with --target-class"
            )
        self.labels = [
            model.label for run in self.randgans if isinstance(model := run.record.recipe.model, RandganConfig)
        ]
        if target in (self.labels or self.borrowed.randgans) or len(set(self.labels)) < len(self.labels):
            raise LungateError(f"each RANDGAN must learn a class of its own, and none may learn {target}")

    @property
    def borrowed(self) -> Models:
        return self.base()[1].models

    def borrowed_file(self, model: ModelFile) -> Path:
        return self.base()[0].verified(model)

    @property
    def lookalike(self) -> str:
        if not self.classifiers:
            return self.base()[1].lookalike
        config = self.classifiers[0].record.recipe.model
        assert isinstance(config, ClassifierConfig)
        return config.lookalikes_among(self.classes).get(self.target, "")

    def usable(self, films: Sequence[Film]) -> list[Film]:
        """Sources kept from the classifiers are kept from the calibration too, and the test split from everything."""
        left_out = {source for run in self.classifiers for source in run.record.recipe.without_sources}
        return [film for film in films if film.source not in left_out and film.split != "test"]


def export_models(ensemble: Ensemble, films: Sequence[Film], scratch: Repository) -> Models:
    samples = sorted((film for film in films if not film.refusal), key=lambda film: film.digest)[:_PARITY_FILMS]
    names: list[str] = []

    def export(run: Run) -> ModelFile:
        log.info("Exporting %s", run.path)
        model, config = checkpoint.load(run.path)[0], run.record.recipe.model
        names.append(name := run.record.recipe.name.replace("-", "_"))
        name += f"_{names.count(name)}" * (names.count(name) > 1)
        reads: Reads = getattr(config, "reads", "lungs")
        blank = ModelFile(name=name, version=1, sha256="", size=config.size, reads=reads, films=run.record.films)
        staged = stage(scratch, blank, to_onnx(model, config.size).SerializeToString())
        images = list(ModelInputs(samples, config.input, open_segmenter(ensemble.segmenter_file)))
        check_parity(name, model, scratch.model_file(staged), np.stack(images))
        return staged

    def borrow(model: ModelFile) -> ModelFile:
        names.append(model.name)
        return stage(scratch, model, ensemble.borrowed_file(model).read_bytes())

    borrowed = (
        {} if ensemble.randgans else {label: borrow(model) for label, model in ensemble.borrowed.randgans.items()}
    )
    kept = tuple(map(borrow, ensemble.borrowed.classifiers)) if ensemble.join else ()
    return Models(
        classes=ensemble.classes,
        segmenter=export(ensemble.segmenter) if ensemble.segmenter else borrow(ensemble.borrowed.segmenter),
        classifiers=(*kept, *map(export, ensemble.classifiers)),
        randgans=borrowed or dict(sorted(zip(ensemble.labels, map(export, ensemble.randgans), strict=True))),
    )


def fit_release(name: str, models: Models, films: Sequence[Film], scratch: Repository, goal: Goal) -> Release:
    check_labels(films, goal.classes, goal.target)
    runner, known = LocalBackend().open(scratch.graphs(models.files)), []
    for label in models.randgans:
        of_class = sorted((f for f in films if f.split == "train" and f.label == label), key=lambda film: film.digest)
        known += ([film for film in of_class if not film.child] or of_class)[:_CLOUD_FILMS]
    log.info("Calibrating")
    validation = screen_films([film for film in films if film.split == "validation"], runner, models)
    adults = [case for case in validation.cases if not case.film.child]
    anomaly = fit_anomaly(models, goal.target, screen_films(known, runner, models).cases, adults)
    return assemble(name, models, anomaly, validation, goal, least=3)
