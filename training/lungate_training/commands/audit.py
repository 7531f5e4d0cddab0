"""`lungate audit`."""

import json
from pathlib import Path

import click

from lungate.commands.options import data_option, release_option, repository_option, split_option
from lungate.files import write_atomically
from lungate_training.data.films import load_films
from lungate_training.evaluation.figures import Figures, figures
from lungate_training.evaluation.measure import measure, open_pipeline
from lungate_training.evaluation.report import report, worst_mistakes
from lungate_training.evaluation.shortcuts import shortcuts
from lungate_training.evaluation.tables import words


@click.command()
@data_option()
@repository_option
@release_option
@split_option
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="audit.html",
    help="The report. Its figures go beside it, as JSON. [default: audit.html]",
)
@click.option("--mistakes", type=click.IntRange(0), default=0, help="Show this many worst misses and false alarms.")
def command(
    data: Path, repository: Path | None, release: str | None, split: str | None, out: Path, mistakes: int
) -> None:
    """Write one HTML report on a release, with checks for shortcuts in the data."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the report's name must end in .html", param_hint="--out")
    out.parent.mkdir(parents=True, exist_ok=True)
    pipeline, films = open_pipeline(repository, release), load_films(data)
    sheet, described = measure(pipeline, films, split)
    found: Figures = figures(sheet) | {"split": described, "shortcuts": shortcuts(sheet, films)}
    page = report(found, sheet, worst_mistakes(pipeline, sheet, mistakes) if mistakes else [])
    write_atomically(out, page.encode(errors="replace"), mode=0o600 if mistakes else 0o666)
    write_atomically(out.with_suffix(".json"), json.dumps(found, indent=2).encode())
    for name, check in found["shortcuts"].items():
        click.echo(f"{words(name):22} {check['verdict']:12} {check['words']}")
    click.echo("\n".join(["", *pipeline.release.limits, f"Wrote {out} and {out.with_suffix('.json')}"]))
