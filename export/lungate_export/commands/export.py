"""`lungate export`."""

import tempfile
from functools import cache
from pathlib import Path

import click

from lungate.commands.options import EXISTING, FOLDER, data_option
from lungate.releases.publishing import check_free, publish
from lungate.releases.repository import Repository, locate
from lungate_export.commands.shared import SHARE, announce, prevalence_option
from lungate_export.fitting.classes import Goal
from lungate_export.optimise.fp16 import for_gpu
from lungate_export.optimise.int8 import with_int8
from lungate_training.data.films import load_films


@click.command()
@click.argument("runs", nargs=-1, type=EXISTING)
@click.option("--name", required=True, help="Of the new release.")
@click.option(
    "--repository", type=FOLDER, required=True, help="Where to write it. A repository's first release goes live."
)
@data_option(required=False)
@click.option("--target-class", default="covid", show_default=True, help="The class to screen for.")
@click.option("--sensitivity", type=SHARE, default=0.85, show_default=True, help="What the threshold aims for.")
@prevalence_option
@click.option("--int8", is_flag=True, help="Use int8 for each model that answers the same with it, and sooner.")
@click.option("--gpu", is_flag=True, help="Write fp16 graphs with KIND_GPU configs.")
@click.option("--from", "base", metavar="RELEASE", help="Gives the models that RUNS lack. [default: the starter]")
@click.option("--join", is_flag=True, help="Keep that release's classifiers, beside any among RUNS.")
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
    join: bool,
) -> None:
    """Turn trained RUNS (a segmenter, classifiers and RANDGANs) into a release, calibrated on the validation split."""
    if (runs and not data) or not (runs or gpu) or (int8 and gpu):
        raise click.UsageError("Give RUNS and --data, or --gpu to convert a release. --int8 is not for --gpu.")
    target = Repository(repository)
    check_free(target, name)
    films = load_films(data) if data else []
    lender = cache(lambda: locate(repository if base and target.deployment_file.exists() else None, base))
    with tempfile.TemporaryDirectory() as folder:
        scratch = Repository(Path(folder))
        if runs:
            from lungate_export.building import Ensemble, export_models, fit_release  # the part that needs PyTorch

            ensemble = Ensemble(runs, target_class, lender, join=join)
            goal = Goal(ensemble.classes, target_class, ensemble.lookalike, sensitivity, prevalence)
            films, source = ensemble.usable(films), scratch
            release = fit_release(name, export_models(ensemble, films, scratch), films, scratch, goal)
        else:
            source, release = lender()
            release = release.refitted(name)
        if int8:
            release = with_int8(release, films, scratch)
        if gpu:
            release = for_gpu(source, release, films, scratch)
        announce(target, publish(scratch, release, target))
