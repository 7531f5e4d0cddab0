"""Comparing two releases, by their manifests and on labelled films."""

from pathlib import Path

import click

from lungate.commands.options import data_option, split_option
from lungate.commands.table_options import table_options
from lungate.releases.manifest import Release
from lungate.releases.repository import Repository
from lungate.tables.options import TableOptions
from lungate_export.commands.release.describing import facts_of
from lungate_export.commands.release.options import site_option


@click.command()
@click.argument("candidate")
@click.argument("other", required=False)
@data_option(required=False)
@table_options()
@split_option
@site_option
def compare(
    candidate: str,
    other: str | None,
    data: Path | None,
    reading: TableOptions,
    split: str | None,
    repository: Repository,
) -> None:
    """Show how CANDIDATE differs from OTHER or the live release, and with --data, how each does on labelled films."""
    old, new = repository.release(other), repository.release(candidate)
    before, after = facts_of(old), facts_of(new)
    click.echo(f"{old.name} -> {new.name}")
    for key in before | after:
        if before.get(key) != after.get(key):
            click.echo(f"  {key}: {before.get(key) or '-'} -> {after.get(key) or '-'}")
    if data:
        compare_on(repository, old, new, data, reading, split)


def compare_on(
    repository: Repository, live: Release, candidate: Release, data: Path, reading: TableOptions, split: str | None
) -> list[str]:
    """Print how each does on labelled films, and return the figures in which the candidate is worse."""
    from lungate_training.evaluation import comparison  # these need the audit extra
    from lungate_training.evaluation.bootstrap import show
    from lungate_training.evaluation.measure import load_labelled
    from lungate_training.evaluation.selection import select

    selection = select([live, candidate], load_labelled(data, live, candidate, reading=reading), split)
    click.echo(f"Comparing on {selection.description}. {selection.sentence}")
    worse = []
    for each in comparison.compare(repository, live, candidate, selection.films):
        figure = each.figure if each.condition == live.target else f"{each.condition} {each.figure}"
        verdict = "  worse" if each.worse else ""
        click.echo(f"  {figure:18} {each.live:.3f} -> {each.candidate:.3f}, a change of {show(each.change)}{verdict}")
        if each.worse:
            worse.append(figure.replace("_", " "))
    return worse
