"""The option that names the site's repository."""

from pathlib import Path

import click

from lungate.releases.repository import Repository

site_option = click.option(
    "--repository",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    envvar="LUNGATE_SERVE_REPOSITORY",
    callback=lambda _context, _option, path: Repository(path),
    help="The site's repository. [default: $LUNGATE_SERVE_REPOSITORY]",
)
