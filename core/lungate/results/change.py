"""How a patient's lung opacity compares with that of their previous study."""

from dataclasses import dataclass
from enum import StrEnum


class Direction(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCHANGED = "unchanged"


class NotCompared(StrEnum):
    """Why there is no direction."""

    NOT_SCREENED = "not_screened"
    PREVIOUS_NOT_SCREENED = "previous_not_screened"
    NO_EXTENT = "no_extent"
    NO_NOISE = "no_noise"
    OTHER_RELEASE = "other_release"
    INDETERMINATE = "indeterminate"
    PREVIOUS_INDETERMINATE = "previous_indeterminate"
    PREVIOUS_IS_LATER = "previous_is_later"
    PREVIOUS_CORRECTED = "previous_corrected"


@dataclass(frozen=True)
class Change:
    """It has either a `direction` and the numbers behind it, or a `reason_code`."""

    direction: Direction | None = None
    reason_code: NotCompared | None = None
    previous_total: float | None = None  # the previous extent, from 0 to 8
    difference: float | None = None  # this total less that one
    noise: float | None = None  # the least difference that counts as a change
    previous_study_uid: str = ""
