"""`lungate synthesise`."""

from pathlib import Path

import click

from lungate.commands.options import EXISTING, FOLDER, data_option
from lungate.commands.table_options import table_options
from lungate.tables.options import TableOptions
from lungate_training.data.films import load_films
from lungate_training.data.training_set import training_films
from lungate_training.engine import checkpoint
from lungate_training.engine.segmenters import open_segmenter, usual_segmenter
from lungate_training.engine.synthesis import synthesise


@click.command()
@click.argument("runs", nargs=-1, required=True, type=EXISTING)
@data_option()
@table_options()
@click.option("--out", type=FOLDER, required=True, help="Gets a folder for each class.")
def command(runs: tuple[Path, ...], data: Path, reading: TableOptions, out: Path) -> None:
    """Turn the training split's films into the other class, both ways, with each CycleGAN in RUNS."""
    films = training_films(load_films(data, reading))
    made = 0
    for run in runs:
        segmenter = open_segmenter(usual_segmenter(checkpoint.read_record(run).recipe, run.parent))
        made += len(synthesise(run, films, segmenter, out))
    click.echo(f"Wrote {made} synthetic films. Train on them with: lungate train RECIPE --synthetic {out}")
