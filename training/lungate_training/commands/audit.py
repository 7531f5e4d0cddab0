"""`lungate audit`."""

import json
from pathlib import Path

import click

from lungate.commands.options import data_option, release_option, repository_option, split_option
from lungate.commands.table_options import table_options
from lungate.files import write_atomically
from lungate.results.outcomes import read_cases
from lungate.tables.options import TableOptions
from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.live import live_figures
from lungate_training.evaluation.measure import load_labelled, measure, open_pipeline
from lungate_training.evaluation.predictions import predictions_of
from lungate_training.evaluation.report import live_report, report, worst_mistakes
from lungate_training.evaluation.shortcuts import shared_between_splits, shortcuts
from lungate_training.evaluation.tables import words


@click.command()
@data_option(required=False)
@table_options()
@click.option(
    "--outcomes",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Live results with what came true, as `lungate pacs outcomes` writes them. These need no --data.",
)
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
    data: Path | None,
    reading: TableOptions,
    outcomes: Path | None,
    repository: Path | None,
    release: str | None,
    split: str | None,
    out: Path,
    mistakes: int,
) -> None:
    """Write one HTML report on a release, with checks for shortcuts in the data."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the report's name must end in .html", param_hint="--out")
    if not (data or outcomes):
        raise click.UsageError("Give --data, --outcomes or both.")
    out.parent.mkdir(parents=True, exist_ok=True)
    live = {"live": live_figures(read_cases(outcomes))} if outcomes else {}
    if not data:
        _write(out, live_report(live["live"]), live)
        click.echo(f"Wrote {out} and {out.with_suffix('.json')}")
        return

    pipeline = open_pipeline(repository, release)
    films = load_labelled(data, pipeline.release, reading=reading)
    found, screening = measure(pipeline, films, split)
    by_condition = predictions_of(pipeline.release, screening)
    for condition, predictions in by_condition.items():
        found["findings"].get(condition, found)["shortcuts"] = shortcuts(predictions)
    found.setdefault("shortcuts", {})["shared_between_splits"] = shared_between_splits(pipeline.release, films)

    found |= live
    page = report(found, by_condition, worst_mistakes(pipeline, by_condition, mistakes))
    _write(out, page, found, mode=0o600 if mistakes else 0o666)

    click.echo(f"{found['release']} on {found['split']}. {found['left_out_text']}\n")
    for name, check in found["shortcuts"].items():
        click.echo(f"{words(name):22} {check['verdict']:12} {check['words']}")
    for finding, figures in found["findings"].items():
        verdicts = ", ".join(
            f"{words(name).lower()}: {check['verdict']}" for name, check in figures["shortcuts"].items()
        )
        click.echo(f"{finding:22} {verdicts}")
    click.echo("\n".join(["", *pipeline.release.limits, f"Wrote {out} and {out.with_suffix('.json')}"]))


def _write(out: Path, page: str, found: Figures, mode: int = 0o666) -> None:
    write_atomically(out, page.encode(errors="replace"), mode=mode)
    write_atomically(out.with_suffix(".json"), json.dumps(found, indent=2).encode())
