"""`lungate evaluate`."""

import json
from pathlib import Path

import click
from rich import box
from rich.console import Console
from rich.table import Table

from lungate.commands.options import EXISTING, data_option, release_option, repository_option, split_option
from lungate.commands.table_options import table_options
from lungate.results.wording import DISCLAIMER
from lungate.tables.options import TableOptions
from lungate.terminal import printable
from lungate_training.commands.options import by_option, check_spares_inputs, predictions_option
from lungate_training.data.films import load_films
from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.measure import gate_figures, load_labelled, measure, open_pipeline
from lungate_training.evaluation.per_film import write_predictions
from lungate_training.evaluation.predictions import predictions_of
from lungate_training.evaluation.tables import tables
from lungate_training.evaluation.unseen import HALVES, unseen


@click.command()
@data_option()
@table_options()
@repository_option
@release_option
@split_option
@by_option
@predictions_option
@click.option("--not-frontal", type=EXISTING, help="Also try the gate on these pictures, in a folder for each kind.")
@click.option(
    "--unseen", "sources", metavar="SOURCE,...", help="Measure only on these, which the classifiers never saw."
)
@click.option("--half", type=click.Choice(HALVES), default="report", help="Of their patients. [default: report]")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def command(
    data: Path,
    reading: TableOptions,
    repository: Path | None,
    release: str | None,
    split: str | None,
    by: tuple[str, ...],
    predictions: Path | None,
    not_frontal: Path | None,
    sources: str | None,
    half: str,
    as_json: bool,
) -> None:
    """Measure a release on labelled films, through the serving pipeline."""
    if sources and (by or predictions):
        raise click.UsageError("--unseen goes with neither --by nor --predictions.")
    check_spares_inputs([predictions], [data, reading.films])
    pipeline = open_pipeline(repository, release)
    films = load_labelled(data, pipeline.release, reading=reading, by=by)
    if sources:
        found: Figures = {"release": pipeline.release.name, "split": f"the {half} half"}
        found |= {"unseen": unseen(pipeline, films, sources.split(","), half)}
    else:
        found, screening = measure(pipeline, films, split, by)
        if predictions:
            by_condition = predictions_of(pipeline.release, screening, by=by)
            write_predictions(predictions, by_condition, found, screening.reasons)
    if not_frontal:
        found |= {"gate": gate_figures(pipeline, load_films(not_frontal))}
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 170
    console.print(f"{found['release']} on {found['split']}. Intervals are 95%, from a bootstrap over patients.")
    if "left_out_text" in found:
        console.print(found["left_out_text"])
    for table in tables(found):
        console.print(f"\n{table.title}", style="bold")
        shown = Table(*table.header, box=box.SIMPLE_HEAD, show_edge=False)
        for row in table.rows:
            shown.add_row(*map(printable, row))
        console.print(shown)
    console.print("", *pipeline.release.limits, DISCLAIMER, sep="\n")
