"""`lungate experiment`."""

from fnmatch import filter as matching
from pathlib import Path

import click

from lungate.commands.options import FOLDER, data_option
from lungate.commands.table_options import table_options
from lungate.tables.options import TableOptions
from lungate_training.commands.train import quick_option
from lungate_training.data.films import load_films
from lungate_training.evaluation.tables import markdown
from lungate_training.experiments import cyclegan, database_bias, four_cnns, randgan, xraycovidetector
from lungate_training.experiments.experiment import Experiment
from lungate_training.models.registry import recipes

PAPERS = {
    "four-cnns": four_cnns.run,
    "database-bias": database_bias.run,
    "randgan": randgan.run,
    "cyclegan-oversampling": cyclegan.run,
    "xraycovidetector": xraycovidetector.run,
}


@click.command()
@click.argument("paper", type=click.Choice(list(PAPERS)))
@data_option()
@table_options()
@click.option("--unseen", metavar="SOURCE,...", default="", help="Train without these, and measure on them too.")
@quick_option
@click.option("--out", type=FOLDER, help="For its runs, figures and pictures. [default: runs/PAPER]")
@click.option("--set", "settings", multiple=True, metavar="RECIPE:NAME=VALUE", help="RECIPE may have wildcards.")
def command(
    paper: str, data: Path, reading: TableOptions, unseen: str, quick: bool, out: Path | None, settings: tuple[str, ...]
) -> None:
    """Train a paper's models, and print its figures beside ours. Run it again to resume."""
    for setting in settings:
        if not matching(recipes(), setting.partition(":")[0]):
            raise click.UsageError(f"--set {setting} must start with a recipe and a colon, as in 'alexnet:' or '*:'.")
    out = out or Path("runs", paper)
    sources = [source.strip() for source in unseen.split(",") if source.strip()]
    experiment, texts = Experiment(load_films(data, reading), sources, out, quick, settings), []
    for table in PAPERS[paper](experiment):
        texts.append(markdown(table))
        click.echo(texts[-1])
    (out / "figures.md").write_text("\n".join(texts), encoding="utf-8")
