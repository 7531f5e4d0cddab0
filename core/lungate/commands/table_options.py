"""The options that say how to read a spreadsheet. Every command that takes one has them."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from lungate.tables.columns import column_name
from lungate.tables.options import DAYS, TableOptions

Command = Callable[..., Any]
Pairs = tuple[tuple[str, str], ...]


def _columns(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> Pairs:
    if any("=" not in value for value in values):
        raise click.BadParameter("write NAME=TITLE, as in patient='Hospital No'.")
    parts = [value.partition("=") for value in values]
    return tuple((column_name(name), title.strip()) for name, _, title in parts)


def _labels(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> Pairs:
    if any("=" not in value for value in values):
        raise click.BadParameter("write CELL=LABEL, as in Reactive=positive.")
    parts = [value.rpartition("=") for value in values]
    return tuple((cell.strip(), label.strip()) for cell, _, label in parts)


def _roots(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> Pairs:
    roots = []
    for value in values:
        written, equals, here = value.partition("=")
        if not equals or Path(value).is_dir():  # a folder may be called year=2025
            written, here = "", value
        if "://" not in here:
            here = str(Path(here).expanduser())  # no shell expands ~ after an equals sign
            if not Path(here).is_dir():
                raise click.BadParameter(f"{here} is no folder.")
        roots.append((written, here))
    if sum(not written for written, _ in roots) > 1:
        raise click.BadParameter("only one can be a folder alone: write the others as OLD=FOLDER.")
    return tuple(roots)


_OPTIONS = {
    "columns": click.option(
        "--column",
        "columns",
        multiple=True,
        callback=_columns,
        metavar="NAME=TITLE",
        help="Read the spreadsheet's column TITLE as NAME, such as label, patient or age.",
    ),
    "labels": click.option(
        "--label",
        "labels",
        multiple=True,
        callback=_labels,
        metavar="CELL=LABEL",
        help="Read a label or result in another way. With no LABEL, it counts as no result.",
    ),
    "roots": click.option(
        "--root",
        "roots",
        multiple=True,
        callback=_roots,
        metavar="[OLD=]FOLDER",
        help="Where its paths start, or where those that start with OLD are. [default: the spreadsheet's folder]",
    ),
    "sheet": click.option("--sheet", help="A workbook's sheet. [default: the one that holds such a table]"),
    "date_format": click.option(
        "--date-format", metavar="FORMAT", help="How its dates are written, such as %d/%m/%Y, if they leave a doubt."
    ),
    "films": click.option(
        "--films",
        type=click.Path(exists=True, path_type=Path),
        help="For rows that name a study: a table from `lungate screen --out`, or a folder of DICOM files.",
    ),
    "days": click.option(
        "--days",
        type=click.IntRange(0, 365),
        default=DAYS,
        help=f"A row that names only a patient and a date applies to their studies within this many days. "
        f"[default: {DAYS}]",
    ),
}


def table_options(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Gives the command one argument, `reading: TableOptions`. `without` names the fields that mean nothing to it."""
    names = [name for name in _OPTIONS if name not in without]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(*args: Any, **values: Any) -> Any:
            reading = TableOptions(**{name: values.pop(name) for name in names})
            return command(*args, reading=reading, **values)

        decorated: Command = gather
        for name in reversed(names):
            decorated = _OPTIONS[name](decorated)
        return decorated

    return decorate


manifest_options = table_options(without=("labels", "films", "days"))  # for a command that needs no labels
