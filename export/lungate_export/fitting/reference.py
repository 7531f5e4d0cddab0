"""A drift reference from a site's own films. It needs no labels."""

from collections.abc import Sequence
from pathlib import Path

from lungate.errors import LungateError
from lungate.progress import track
from lungate.releases.reference import Reference
from lungate.results.reasons import Outcome
from lungate.screener import Screener

FEWEST = 100  # with fewer, the reference's own noise would look like drift


def take_reference(screener: Screener, files: Sequence[Path]) -> Reference:
    scores, in_age_range, not_screened = [], [], 0
    for result in track(screener.screen_many(files), "Screening", len(files)):
        if result.scores:
            scores.append(result.scores)
            if not result.scores.out_of_range:
                in_age_range.append(result.scores)
        elif result.outcome is Outcome.NOT_SCREENED:
            not_screened += 1
    if len(scores) < FEWEST:
        raise LungateError(f"a reference needs {FEWEST} screened films, and there are {len(scores)}")
    return Reference.of(scores, in_age_range, not_screened)
