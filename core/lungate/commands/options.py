"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

EXISTING = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

repository_option = click.option(
    "--repository",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A model repository. [default: the starter]",
)
release_option = click.option("--release", help="A release's name, or its manifest file. [default: the live one]")


def data_option[F: Callable[..., Any]](*, required: bool = True) -> Callable[[F], F]:
    return click.option(
        "--data", type=EXISTING, required=required, help="A spreadsheet of films, or a folder of class folders."
    )


split_option = click.option(
    "--split",
    type=click.Choice(["test", "validation", "train", "all"]),
    help="Measure one split alone. [default: every film that the release never learned from]",
)
