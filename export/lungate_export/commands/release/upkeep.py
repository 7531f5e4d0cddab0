"""Looking after a repository: its old releases, its drift reference and its TensorRT plans."""

import time
from pathlib import Path

import click

from lungate.commands.options import EXISTING, FOLDER
from lungate.imaging.sources import films_in
from lungate.releases import pruning
from lungate.releases.publishing import check_free, publish
from lungate.releases.repository import Repository
from lungate.screener import Screener
from lungate_export.commands.release.options import site_option
from lungate_export.fitting.reference import take_reference
from lungate_export.optimise import plans


@click.command()
@click.argument("names", nargs=-1)
@click.option("--keep", type=click.IntRange(0), default=2, show_default=True, help="Earlier live releases to keep.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@site_option
def prune(names: tuple[str, ...], keep: int, dry_run: bool, repository: Repository) -> None:
    """Delete the named releases, or else old ones that were once live, with the models that only they use."""
    chosen = list(names) or pruning.prunable(repository, keep)
    if not dry_run:
        pruning.prune(repository, chosen)
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {', '.join(chosen) or 'nothing'}")


@click.command()
@click.argument("films", type=EXISTING)
@click.option("--name", required=True, help="Of the new release.")
@site_option
def reference(films: Path, name: str, repository: Repository) -> None:
    """Copy the live release, with drift and percentiles measured against a folder of the site's own FILMS."""
    check_free(repository, name)
    live = repository.release()
    with Screener(repository.root, live.name) as screener:
        taken = take_reference(screener, list(films_in(films)))
    publish(repository, live.derived(name, "reference", reference=taken), repository)
    click.echo(f"Wrote {name} from {taken.films} films. To use it: lungate release promote {name}")


@click.command("plans")
@click.argument("out", type=FOLDER)
@click.option("--follow", is_flag=True, help="Go on, and build plans for releases that arrive later.")
@site_option
def plans_(out: Path, follow: bool, repository: Repository) -> None:
    """Build TensorRT plans for this machine's GPU. Point Triton at OUT/models."""
    gpu = plans.this_gpu()
    while True:
        for model in plans.derive(repository, out, gpu):
            click.echo(f"{model.name} version {model.version}: {gpu.key(model)}")
        if not follow:
            return
        time.sleep(5)
