"""Options that `evaluate` and `audit` share."""

from pathlib import Path

import click

from lungate.tables.columns import column_name
from lungate_training.evaluation.per_film import SUFFIXES


def _groupings(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(column_name, values)))


def _table(_: click.Context, __: click.Parameter, value: Path | None) -> Path | None:
    if value and value.suffix.lower() not in SUFFIXES:
        raise click.BadParameter("its name must end in .csv or .parquet.")
    return value


by_option = click.option(
    "--by",
    multiple=True,
    callback=_groupings,
    metavar="COLUMN",
    help="Also give the figures by any column, or by scanner, month, quarter or year.",
)
predictions_option = click.option(
    "--predictions",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_table,
    help="Write each film's prediction and labels to this .csv or .parquet file.",
)


def check_spares_inputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    for out in outputs:
        if out and out.exists() and any(origin and out.samefile(origin) for origin in inputs):
            raise click.UsageError(f"{out} is read by this command, and would be lost: write to another file.")
