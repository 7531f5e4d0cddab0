"""From an ensemble and labelled films to a release, in a scratch repository."""

import logging
from collections.abc import Sequence

import numpy as np

from lungate.inference.local import LocalBackend
from lungate.pipeline.networks import Networks
from lungate.pipeline.preprocess import model_input
from lungate.releases.manifest import Release
from lungate.releases.model import ModelFile, Role
from lungate.releases.provenance import code_version
from lungate.releases.publishing import stage
from lungate.releases.repository import Repository
from lungate_export.ensemble import Ensemble
from lungate_export.fitting.anomaly import fit_anomaly, known_films
from lungate_export.fitting.assembly import Draft, assemble
from lungate_export.fitting.goal import Goal
from lungate_training.data.films import Film, count
from lungate_training.evaluation.cases import screen_films
from lungate_training.evaluation.labels import check_labels
from lungate_training.evaluation.selection import Selection, leave_out

log = logging.getLogger(__name__)

_PARITY_FILMS = 16
_LEAST_PATIENTS = 3  # on either side. A release says so if it had only a few


def usable_films(ensemble: Ensemble, films: Sequence[Film]) -> list[Film]:
    """Sources kept from the classifiers are kept from the calibration too, and the test split from everything."""
    left_out = {source for model in ensemble.new if model.entry.is_classifier for source in model.without_sources}
    return [film for film in films if film.source not in left_out and film.split != "test"]


def validation_films(models: Sequence[ModelFile], films: Sequence[Film]) -> Selection:
    learned = [model.fingerprints for model in models if model.is_classifier]
    return leave_out(films, learned, ["validation"], "the validation split")


def stage_models(ensemble: Ensemble, lender: Repository, films: Sequence[Film], scratch: Repository) -> Networks:
    """Put every graph in `scratch`, and prove each new one on real films."""
    staged: list[ModelFile] = []

    def add(model: ModelFile, graph: bytes) -> None:
        name, copy = model.name, 1
        while any(other.name == name for other in staged):
            copy += 1
            name = f"{model.name}_{copy}"
        staged.append(stage(scratch, model.model_copy(update={"name": name}), graph))

    for model in ensemble.borrowed:
        add(model, lender.verified(model).read_bytes())
    training = [film for film in films if film.split == "train" and film.fingerprint]
    for new in ensemble.new:
        log.info("Exporting %s", new.path)
        entry = new.entry
        if new.trained_on_data:
            fingerprints = tuple(sorted({film.fingerprint for film in training}))
            entry = entry.model_copy(update={"films": count(training), "fingerprints": fingerprints})
        add(entry, new.make_graph())

    networks = Networks.open(LocalBackend(), scratch, staged)
    samples = sorted((film for film in films if not film.refusal), key=lambda film: film.digest)[:_PARITY_FILMS]
    images = [film.image(networks.image_sizes) for film in samples]
    lungs = [networks.segment(image)[0] for image in images]
    for new, model in zip(ensemble.new, staged[len(ensemble.borrowed) :], strict=True):
        if new.check_graph and images:
            inputs = [model_input(model.input, each) for each in lungs]
            new.check_graph(scratch.model_file(model), np.stack(inputs))
    return networks


def fit_release(name: str, ensemble: Ensemble, networks: Networks, films: Sequence[Film], goal: Goal) -> Release:
    if goal.target:
        check_labels(films, goal.classes, goal.target)
    selection = validation_films(networks.models, films)
    log.info("Calibrating on %s. %s", selection.description, selection.sentence)
    validation = screen_films(selection.films, networks)

    joined, unchanged, known = ensemble.joined, ensemble.unchanged, list[Film]()
    anomaly_changed = any(Role.ANOMALY_SCORE in model.entry.roles for model in ensemble.new)
    keeps_base = joined is not None and set(unchanged) == set(joined.calibrations) and not anomaly_changed
    if joined and keeps_base:
        anomaly = joined.heads.anomaly
    else:
        known = known_films(networks.models, films)
        anomaly = fit_anomaly(networks.models, goal.target, screen_films(known, networks).cases, validation.cases)

    draft = Draft(name, tuple(networks.models), anomaly, ensemble.base if unchanged else None, unchanged)
    refit = [condition for condition in goal.conditions if condition not in unchanged]
    release = assemble(draft, validation, goal, refit, least=_LEAST_PATIENTS)
    release = release.model_copy(update={"code_version": code_version()})
    if joined and keeps_base:  # it only gained findings, so all that a site had fitted still holds
        return release.model_copy(update={"reference": joined.reference, "site_fitted": joined.site_fitted})
    if release.fingerprints is None:
        return release
    fingerprints = {*release.fingerprints, *(film.fingerprint for film in known if film.fingerprint)}
    return release.model_copy(update={"fingerprints": tuple(sorted(fingerprints))})
