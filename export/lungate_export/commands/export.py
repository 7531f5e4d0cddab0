"""`lungate export`."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

from lungate.commands.options import EXISTING, FOLDER, data_option
from lungate.commands.table_options import table_options
from lungate.releases.manifest import Release
from lungate.releases.publishing import check_free, publish
from lungate.releases.repository import Repository, locate
from lungate.tables.options import TableOptions
from lungate_export.building import fit_release, stage_models, usable_films
from lungate_export.commands.shared import announce, prevalence_option, sensitivity_option
from lungate_export.ensemble import Ensemble, choose_ensemble, read_model
from lungate_export.fitting.goal import Goal, choose_prevalences, choose_sensitivities, read_prevalences
from lungate_export.fitting.site import moved_to
from lungate_export.optimise.fp16 import for_gpu
from lungate_export.optimise.int8 import with_int8
from lungate_training.data.classes import Classes
from lungate_training.data.films import load_films
from lungate_training.evaluation.measure import load_labelled

log = logging.getLogger(__name__)


@click.command()
@click.argument("models", nargs=-1, type=EXISTING)
@click.option("--name", required=True, help="Of the new release.")
@click.option(
    "--repository", type=FOLDER, required=True, help="Where to write it. A repository's first release goes live."
)
@data_option(required=False)
@table_options()
@click.option("--target-class", help="The class to screen for. [default: the joined release's, or else covid]")
@sensitivity_option
@prevalence_option
@click.option("--int8", is_flag=True, help="Use int8 for each model that answers the same with it, and sooner.")
@click.option("--gpu", is_flag=True, help="Write configs that have Triton run the models on a GPU.")
@click.option(
    "--fp16", is_flag=True, help="With --gpu: halve the precision. Use it only if `lungate doctor` shows a gain."
)
@click.option(
    "--from", "base_name", metavar="RELEASE", help="Lends the models that are lacking. [default: the starter]"
)
@click.option("--join", is_flag=True, help="Keep that release's classifiers, beside any among MODELS.")
def command(
    models: tuple[Path, ...],
    name: str,
    repository: Path,
    data: Path | None,
    reading: TableOptions,
    target_class: str | None,
    sensitivity: float | None,
    prevalences: tuple[str, ...],
    int8: bool,
    gpu: bool,
    fp16: bool,
    base_name: str | None,
    join: bool,
) -> None:
    """Turn MODELS into a release, calibrated on the validation split.

    Each is a run of `lungate train`, or your own ONNX file with a TOML description beside it.
    """
    if (models and not data) or not (models or gpu) or (int8 and gpu):
        raise click.UsageError("Give MODELS and --data, or --gpu to convert a release. --int8 is not for --gpu.")
    if fp16 and not gpu:
        raise click.UsageError("--fp16 needs --gpu.")
    if not models and (target_class or sensitivity or prevalences):
        raise click.UsageError("--gpu alone fits nothing: use `lungate calibrate` to change what was fitted.")
    target = Repository(repository)
    check_free(target, name)
    is_site = target.deployment_file.exists()
    lender, base = locate(repository if base_name and is_site else None, base_name)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Repository(Path(folder))
        if models and data:
            ensemble = choose_ensemble([read_model(path) for path in models], base, target_class, join=join)
            # The prevalence belongs to the site, so it comes from the release that the site serves or named.
            earlier = base if base_name or join else None
            if is_site and not base_name:
                earlier = target.release()
            goal = _goal(ensemble, earlier, sensitivity, prevalences)
            classes = Classes(tuple(ensemble.classes), ensemble.target)
            films = usable_films(ensemble, load_films(data, reading, findings=ensemble.findings, classes=classes))
            release = fit_release(name, ensemble, stage_models(ensemble, lender, films, scratch), films, goal)
            release = moved_to(release, goal.prevalences)  # also the conditions that kept their fit
            if prevalences or (earlier and "prevalence" in earlier.site_fitted):
                release = release.model_copy(
                    update={"site_fitted": tuple(sorted({*release.site_fitted, "prevalence"}))}
                )
            source, measured = scratch, [each for each in release.calibrations if each not in ensemble.unchanged]
        else:
            films = load_labelled(data, base, reading=reading) if data else []
            source, release = lender, base.derived(name)
            measured = list(release.calibrations)
        if int8:
            release = with_int8(release, films, scratch)
        if gpu:
            release = for_gpu(source, release, films, scratch, fp16=fp16)
        announce(target, publish(scratch, release, target), [] if release.quality_from else measured)


def _goal(ensemble: Ensemble, earlier: Release | None, sensitivity: float | None, prevalences: Sequence[str]) -> Goal:
    conditions = [ensemble.target, *ensemble.findings] if ensemble.target else ensemble.findings
    chosen = choose_prevalences(read_prevalences(prevalences, conditions, ensemble.target), earlier)
    if unstated := [condition for condition in conditions if condition not in (*chosen, *ensemble.unchanged)]:
        log.warning(
            "No prevalence is known for %s, so the probabilities are for patients like these films. "
            "State yours with --prevalence.",
            ", ".join(unstated),
        )
    sensitivities = choose_sensitivities(conditions, sensitivity, ensemble.joined)
    return Goal(ensemble.classes, ensemble.target, ensemble.lookalike, ensemble.findings, sensitivities, chosen)
