"""Results for a person, a row at a time, so that a long run shows them as they come."""

import sys
import textwrap
from collections import Counter
from collections.abc import Sequence

import click

from lungate.results.film import Result
from lungate.results.reasons import Outcome
from lungate.results.scores import Decision, Scores
from lungate.results.wording import DISCLAIMER

_COLOURS: dict[str, str] = {Decision.SUSPECTED: "red", Decision.INDETERMINATE: "yellow", Outcome.ERROR: "magenta"}


class Table:
    def __init__(self, files: Sequence[str]) -> None:
        self._width = max(4, *map(len, files))
        self._counts: Counter[str] = Counter()
        self._last: tuple[str, Scores] | None = None

    def add(self, file: str, result: Result) -> None:
        if not self._counts:
            _print(click.style(f"{'File':{self._width}}  {'Result':13}  Probability  Anomaly  Notes", bold=True))
        if scores := result.scores:
            self._last = result.release, scores
            verdict = str(scores.decision)
            notes = "; ".join(scores.doubts + result.warnings)
            rest = f"{scores.probability:11.1%}  {f'p{scores.anomaly_percentile:.0f}':>7}  {notes}"
        else:
            verdict, rest = str(result.outcome), f"{'-':>11}  {'-':>7}  {result.reason}"
        words = verdict.replace("_", " ")
        self._counts[words] += 1
        # A file's name may hold escape codes, which a terminal would obey.
        name = "".join(letter if letter.isprintable() else "?" for letter in file)
        _print(f"{name:{self._width}}  {click.style(f'{words:13}', fg=_COLOURS.get(verdict))}  {rest}".rstrip())

    def close(self) -> None:
        if self._counts.total() > 1:
            _print("\n" + ", ".join(f"{count} {words}" for words, count in self._counts.most_common()))
        if self._last:
            release, scores = self._last
            key = (
                f"Release {release}: the probability is of {scores.target}, where {scores.prevalence:.0%} of patients "
                f"have it, and the threshold is {scores.threshold:.1%}. Anomaly is a percentile."
            )
            _print("\n" + "\n".join(textwrap.fill(line, 100) for line in (key, *scores.limits, DISCLAIMER)))


def _print(line: str) -> None:
    click.echo(line, file=sys.stdout)  # looked up now, so that it prints above a progress bar
