"""Whether the opacity is better, worse or unchanged."""

from lungate.releases.manifest import Release
from lungate.results.change import Change, Direction, NotCompared
from lungate.results.extent import OPACITY
from lungate.results.film import Result

NOISE = f"{OPACITY}.extent_noise"  # in a release's `quality`: the least change of total extent that counts


def compare(current: Result, previous: Result, release: Release | None) -> Change:
    """`release` is the one that gave the current result."""
    noise = release.quality.get(NOISE) if release else None
    if obstacle := _obstacle(current, previous, noise):
        return Change(reason_code=obstacle, previous_study_uid=previous.study_uid)
    assert current.extent and previous.extent and noise is not None
    difference = round(current.extent.total - previous.extent.total, 1)  # the totals have one decimal
    if difference == 0 or abs(difference) < noise:
        direction = Direction.UNCHANGED
    else:
        direction = Direction.WORSE if difference > 0 else Direction.BETTER
    return Change(direction, None, previous.extent.total, difference, noise, previous.study_uid)


def _obstacle(current: Result, previous: Result, noise: float | None) -> NotCompared | None:
    if not current.scores:
        return NotCompared.NOT_SCREENED
    if not current.extent:
        return NotCompared.NO_EXTENT
    if noise is None:
        return NotCompared.NO_NOISE
    if not previous.scores:
        return NotCompared.PREVIOUS_NOT_SCREENED
    if previous.release != current.release or not previous.extent:  # the noise was measured within one release
        return NotCompared.OTHER_RELEASE
    if current.scores.doubts:
        return NotCompared.INDETERMINATE
    if previous.scores.doubts:
        return NotCompared.PREVIOUS_INDETERMINATE
    now, before = current.acquisition.time, previous.acquisition.time
    if now and before and before > now:
        return NotCompared.PREVIOUS_IS_LATER
    return None
