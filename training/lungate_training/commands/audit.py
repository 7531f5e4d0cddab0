"""`lungate audit`."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import click

from lungate.commands.options import data_option, release_option, repository_option, split_option
from lungate.commands.table_options import table_options
from lungate.files import write_atomically
from lungate.results.outcomes import read_cases
from lungate.tables.options import TableOptions
from lungate.terminal import printable
from lungate_training.commands.options import by_option, check_spares_inputs, predictions_option
from lungate_training.data.account import Account
from lungate_training.evaluation.audits import Audit, audit_films, audit_scores
from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.live import live_figures
from lungate_training.evaluation.measure import load_labelled, open_pipeline
from lungate_training.evaluation.mistakes import with_overlay, worst_mistakes
from lungate_training.evaluation.per_film import write_predictions
from lungate_training.evaluation.report import live_report, report
from lungate_training.evaluation.score_table import read_score_table
from lungate_training.evaluation.tables import words

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@data_option(required=False)
@click.option(
    "--scores",
    type=_FILE,
    help="Audit this table of scores, from `lungate screen --out` or anywhere else, and run no model. "
    "Its labels are in a column of its own, or in --data.",
)
@click.option("--threshold", type=float, help="The score from which a film counts as flagged. [default: the table's]")
@table_options()
@click.option(
    "--outcomes",
    type=_FILE,
    help="Live results with what came true, as `lungate pacs outcomes` writes them. These need no --data.",
)
@repository_option
@release_option
@split_option
@by_option
@predictions_option
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="audit.html",
    help="The report. Its figures go beside it, as JSON. [default: audit.html]",
)
@click.option("--mistakes", type=click.IntRange(0), default=0, help="Show this many worst misses and false alarms.")
def command(
    data: Path | None,
    scores: Path | None,
    threshold: float | None,
    reading: TableOptions,
    outcomes: Path | None,
    repository: Path | None,
    release: str | None,
    split: str | None,
    by: tuple[str, ...],
    predictions: Path | None,
    out: Path,
    mistakes: int,
) -> None:
    """Write one HTML report on a release or on a table of scores, with checks for shortcuts in the data."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the report's name must end in .html", param_hint="--out")
    if not (data or scores) and (not outcomes or by or predictions):
        raise click.UsageError("Give --data or --scores, or --outcomes alone.")
    if scores and (repository or release or reading.films or (data and data.is_dir())):
        raise click.UsageError("--scores runs no model: leave out --repository, --release, --films and class folders.")
    if threshold is not None and not (scores and math.isfinite(threshold)):
        raise click.UsageError("--threshold takes a number, and goes with --scores.")
    check_spares_inputs([predictions, out.with_suffix(".json")], [data, scores, outcomes, reading.films])
    out.parent.mkdir(parents=True, exist_ok=True)
    live = live_figures(read_cases(outcomes)) if outcomes else []
    account = Account()
    if scores:
        table = read_score_table(scores, data, reading, account, threshold=threshold, split=split, by=by)
        audit = audit_scores(table, split, account)
        worst = worst_mistakes(audit.by_condition, mistakes)
    elif data:
        pipeline = open_pipeline(repository, release)
        films = load_labelled(data, pipeline.release, reading=reading, by=by, account=account)
        audit = audit_films(pipeline, films, split, by, account)
        worst = [with_overlay(mistake, pipeline) for mistake in worst_mistakes(audit.by_condition, mistakes)]
    else:
        _write(out, live_report(live), {"live": live})
        return
    if predictions:
        write_predictions(predictions, audit.by_condition, audit.figures, audit.reasons)
    click.echo(printable("\n".join(_summary(audit)), keep="\n"))
    found = audit.figures | ({"live": live} if outcomes else {})
    _write(out, report(audit, live, worst), found, mode=0o600 if mistakes else 0o666)


def _summary(audit: Audit) -> Iterator[str]:
    found = audit.figures
    yield f"{found['release']} on {found['split']}. {found.get('left_out_text', '')}\n"
    for name, check in found["shortcuts"].items():
        yield f"{words(name):22} {check['verdict']:12} {check['words']}"
    for finding, figures in found["findings"].items():
        verdicts = [f"{words(name).lower()}: {check['verdict']}" for name, check in figures["shortcuts"].items()]
        yield f"{finding:22} {', '.join(verdicts)}"
    yield from ["", *found["conclusion"], "", *found["limits"]]


def _write(out: Path, page: str, found: Figures, mode: int = 0o666) -> None:
    write_atomically(out, page.encode(errors="replace"), mode=mode)
    write_atomically(out.with_suffix(".json"), json.dumps(found, indent=2).encode())
    click.echo(f"Wrote {out} and {out.with_suffix('.json')}")
