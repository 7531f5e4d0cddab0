"""Copying releases into a repository, and out of it."""

import tempfile
from pathlib import Path

import click

from lungate.releases import transfer
from lungate.releases.publishing import check_free, publish
from lungate.releases.repository import Repository, locate, starter
from lungate.releases.store import Store
from lungate_export.commands.release.options import site_option


@click.command("import")
@click.argument("source")
@click.option("--name", help="Give it another name here.")
@site_option
def import_(source: str, name: str | None, repository: Repository) -> None:
    """Check a release and copy it in.

    SOURCE is `starter`, or the path or URL of a manifest, a pushed release, or a repository (for its live release).
    """
    with tempfile.TemporaryDirectory() as folder:
        if source == "starter" or source in Repository(starter()).names():
            home, release = locate(None, None if source == "starter" else source)
        else:
            home = Repository(Path(folder))
            release = transfer.fetch(source, home)
        release = release.model_copy(update={"name": name or release.name})
        check_free(repository, release.name)
        click.echo(f"Imported {publish(home, release, repository).name}")


@click.command()
@click.argument("name")
@click.argument("url")
@site_option
def push(name: str, url: str, repository: Repository) -> None:
    """Copy a release to URL/NAME, for `import` elsewhere. URL is a folder, or such as s3://bucket/releases."""
    transfer.push(repository, repository.release(name), url)
    click.echo(f"Pushed {name}. To take it elsewhere: lungate release import {Store(url)}/{name}")
