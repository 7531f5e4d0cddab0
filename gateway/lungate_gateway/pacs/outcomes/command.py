"""`lungate pacs outcomes`."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from lungate.commands.table_options import table_options
from lungate.errors import LungateError
from lungate.results.outcomes import write_cases
from lungate.tables.options import TableOptions
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.outcomes import joining
from lungate_gateway.pacs.outcomes.figures import Figures, keep_figures
from lungate_gateway.pacs.outcomes.verdicts import read_verdicts
from lungate_gateway.pacs.queue.schema import existing_key, open_queue

log = logging.getLogger(__name__)
_TITLES = ("Release", "Condition", "Month", "Positive", "Negative", "Sensitivity", "Specificity", "Expected")
_LINES_SHOWN = 10


@click.command("outcomes")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@table_options(without=("roots", "films"))
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the joined records, for `lungate audit --outcomes`. [default: in the state folder]",
)
@click.pass_obj
def command(settings: BridgeSettings, file: Path, reading: TableOptions, out: Path | None) -> None:
    """Join a spreadsheet of PCR results or readers' verdicts to the stored scores."""
    queue = open_queue(settings.state, create=False)
    if not (conditions := joining.scored_conditions(queue)):
        raise LungateError("the bridge has no scored study yet")
    verdicts, account = read_verdicts(file, conditions, reading)
    log.info("\n  ".join([f"Read {file}.", *account]))
    joined = joining.join(queue, existing_key(queue, settings.key_path), file, verdicts, reading.days)
    click.echo(" ".join(_account(joined, len(verdicts))))
    if not joined.matched:
        raise LungateError("no line matches a scored study. Check that the identifiers have kept any leading zeros")

    joining.keep(queue, joined)
    cases, out = joining.cases(queue), out or settings.state / "outcomes.json"
    figures = keep_figures(queue, cases)
    write_cases(out, cases)
    click.echo("\n".join(["", *_table(figures), "", f"For intervals, run: lungate audit --outcomes {out}"]))


def _account(joined: joining.Joined, lines: int) -> Iterator[str]:
    yield f"Lines that match a scored study: {joined.matched} of {lines}."
    if joined.undecided:
        yield f"With no verdict: {joined.undecided}."
    for words, numbers in (("With no study here", joined.unmatched), ("Whose study has no score", joined.unscored)):
        if numbers:
            shown = ", ".join(map(str, numbers[:_LINES_SHOWN])) + (", ..." if len(numbers) > _LINES_SHOWN else "")
            yield f"{words}: {len(numbers)} (line {shown})."


def _table(figures: Sequence[Figures]) -> list[str]:
    rows: list[Sequence[str]] = [_TITLES]
    for each in figures:
        shares = ["-" if share is None else f"{share:.1%}" for share in (each.sensitivity, each.specificity)]
        counts = str(each.positives), str(each.negatives)
        rows.append([each.release, each.condition, each.month, *counts, *shares, f"{each.expected_positives:.1f}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
