"""Results for a person, a film at a time, so that a long run shows them as they come."""

import sys
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import click

from lungate.results import wording
from lungate.results.film import Result
from lungate.results.scores import FindingDecision, Scores
from lungate.terminal import printable

_COLOURS = {"opacity": "red", "suspected": "red", "indeterminate": "yellow", "error": "magenta"}
_RESULT_WIDTH = 13


class Table:
    """A row for each film, with its warnings and figures under it. Every sentence comes from `wording`."""

    def __init__(self, files: Sequence[str]) -> None:
        self._file_width = max(len("File"), *map(len, files))
        self._counts: Counter[str] = Counter()
        self._limits: dict[str, tuple[str, ...]] = {}  # by release, since a gateway may answer with several

    def add(self, file: str, result: Result) -> None:
        if not self._counts:
            _print(click.style(f"{'Result':{_RESULT_WIDTH}}  {'File':{self._file_width}}  Summary", bold=True))
        words = wording.verdict(result.scores) if result.scores else result.outcome.replace("_", " ")
        self._counts[words] += 1
        first_column = click.style(f"{words:{_RESULT_WIDTH}}", fg=_COLOURS.get(words))
        _print(f"{first_column}  {printable(file):{self._file_width}}  {printable(result.summary)}")
        if result.scores:
            self._limits[result.release] = result.scores.limits
            details = [*map(wording.sentence, result.warnings), *wording.figures(_without_absent(result.scores))]
            _print_wrapped(" ".join(details), indent=_RESULT_WIDTH + 4)

    def close(self) -> None:
        if self._counts.total() > 1:
            _print("\n" + ", ".join(f"{count} {words}" for words, count in self._counts.most_common()))
        if self._limits:
            _print("")
            for release, limits in self._limits.items():
                _print_wrapped(" ".join([f"Release {release}.", *limits]))
            _print(wording.DISCLAIMER)


def _without_absent(scores: Scores) -> Scores:
    """A dozen absent findings would bury the one that is present."""
    if len(scores.findings) == 1:
        return scores
    findings = {name: each for name, each in scores.findings.items() if each.decision is not FindingDecision.ABSENT}
    return replace(scores, findings=findings)


def _print_wrapped(text: str, indent: int = 0) -> None:
    for line in textwrap.wrap(printable(text), 120 - indent):
        _print(" " * indent + line)


def _print(line: str) -> None:
    click.echo(line, file=sys.stdout)  # looked up now, so that it prints above a progress bar
