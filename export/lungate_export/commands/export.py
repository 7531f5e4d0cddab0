"""`lungate export`."""

import tempfile
from pathlib import Path

import click

from lungate.commands.options import EXISTING, FOLDER, data_option
from lungate.repository import Repository, locate
from lungate_export.commands.shared import SHARE, announce, prevalence_option
from lungate_export.fitting import Goal
from lungate_export.gpu import for_gpu
from lungate_export.publishing import check_free, publish
from lungate_export.quantise import with_int8
from lungate_training.data.films import load_films


@click.command()
@click.argument("runs", nargs=-1, type=EXISTING)
@click.option("--name", required=True, help="Of the new release.")
@click.option(
    "--repository", type=FOLDER, required=True, help="Where to write it. A repository's first release goes live."
)
@data_option(required=False)
@click.option("--target-class", default="covid", show_default=True, help="The class to screen for.")
@click.option("--sensitivity", type=SHARE, default=0.9, show_default=True, help="What the threshold aims for.")
@prevalence_option
@click.option("--int8", is_flag=True, help="Use int8 for each model that answers the same with it, and sooner.")
@click.option("--gpu", is_flag=True, help="Write fp16 graphs with KIND_GPU configs.")
@click.option("--from", "base", metavar="RELEASE", help="With --gpu: convert this release, in place of RUNS.")
def command(
    runs: tuple[Path, ...],
    name: str,
    repository: Path,
    data: Path | None,
    target_class: str,
    sensitivity: float,
    prevalence: float | None,
    int8: bool,
    gpu: bool,
    base: str | None,
) -> None:
    """Turn trained RUNS (a segmenter, classifiers and RANDGANs) into a release, calibrated on the validation split."""
    if bool(runs) == bool(base) or (runs and not data) or (base and not gpu) or (int8 and gpu):
        raise click.UsageError("Give RUNS and --data, with at most one of --int8 and --gpu; or else --from and --gpu.")
    target = Repository(repository)
    check_free(target, name)
    with tempfile.TemporaryDirectory() as folder:
        source = scratch = Repository(Path(folder))
        if base:
            source, release = locate(repository if target.deployment_file.exists() else None, base)
            release = release.refitted(name)
            films = load_films(data) if data else []
        else:
            from lungate_export.building import Ensemble, export_models, fit_release  # the part that needs PyTorch

            assert data
            ensemble = Ensemble(runs, target_class)
            films = ensemble.usable(load_films(data))
            goal = Goal(ensemble.classes, target_class, ensemble.lookalike, sensitivity, prevalence)
            release = fit_release(name, export_models(ensemble, films, scratch), films, scratch, goal)
        if int8:
            release = with_int8(release, films, scratch)
        if gpu:
            release = for_gpu(source, release, films, scratch)
        announce(target, publish(scratch, release, target))
