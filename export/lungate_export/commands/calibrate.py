"""`lungate calibrate`."""

from pathlib import Path

import click

from lungate.commands.options import FOLDER, data_option, release_option
from lungate.commands.table_options import table_options
from lungate.inference.local import LocalBackend
from lungate.pipeline.screening import Pipeline
from lungate.releases.publishing import check_free, publish
from lungate.releases.repository import Repository, locate
from lungate.tables.options import TableOptions
from lungate_export.commands.shared import announce, prevalence_option, sensitivity_option
from lungate_export.fitting.goal import read_prevalences
from lungate_export.fitting.site import at_prevalences, calibration_films, goal_of, recalibrate
from lungate_training.evaluation.measure import load_labelled


@click.command()
@click.option("--name", required=True, help="Of the new release.")
@click.option("--repository", type=FOLDER, required=True, help="Where to write it. A new one starts from the starter.")
@release_option
@data_option(required=False)
@table_options()
@sensitivity_option
@prevalence_option
@click.option("--all-new", is_flag=True, help="No film was trained on. For a release that does not record its films.")
def command(
    name: str,
    repository: Path,
    release: str | None,
    data: Path | None,
    reading: TableOptions,
    sensitivity: float | None,
    prevalences: tuple[str, ...],
    all_new: bool,
) -> None:
    """Refit fusion, calibration and thresholds to a site's labelled films, as a new release. The networks stay.

    The test split is left for `audit` and `release promote`. --prevalence alone needs no films.
    """
    if not data and (sensitivity or not prevalences):
        raise click.UsageError("Give --data, or --prevalence alone.")
    target = Repository(repository)
    check_free(target, name)
    source, base = locate(repository if target.deployment_file.exists() else None, release)
    asked = read_prevalences(prevalences, goal_of(base).conditions, base.target)
    if data:
        selection = calibration_films(base, load_labelled(data, base, reading=reading), all_new=all_new)
        click.echo(f"Calibrating on {selection.description}. {selection.sentence}")
        pipeline = Pipeline.open(LocalBackend(), source, base)
        new, refitted = recalibrate(pipeline, name, selection.films, sensitivity, asked)
    else:
        new, refitted = at_prevalences(base, name, asked), []
    announce(target, publish(source, new, target), refitted)
