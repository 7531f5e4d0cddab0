"""Copying releases into a repository."""

import click

from lungate.releases.publishing import check_free, publish
from lungate.releases.repository import Repository, locate
from lungate_export.commands.release.options import site_option


@click.command("import")
@click.argument("source")
@click.option("--name", help="Give it another name here.")
@site_option
def import_(source: str, name: str | None, repository: Repository) -> None:
    """Check a release and copy it in. SOURCE is its manifest, another repository (for its live one), or `starter`."""
    home, release = locate(None, None if source == "starter" else source)
    check_free(repository, name or release.name)
    click.echo(f"Imported {publish(home, release.model_copy(update={'name': name or release.name}), repository).name}")
