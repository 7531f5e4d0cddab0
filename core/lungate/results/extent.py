"""How much of the lungs is opaque, and where. The sides are the patient's."""

from dataclasses import dataclass
from enum import StrEnum

OPACITY = "lung_opacity"  # the finding that has an extent
FULL_LUNG = 4  # the extent of a lung that is opaque throughout
SIDES = ("right", "left")  # in their order across an upright film
LEVELS = ("upper", "middle", "lower")
ZONES = tuple(f"{side}_{level}" for side in SIDES for level in LEVELS)


class Grade(StrEnum):
    NONE = "none"
    MILD = "mild"
    MODERATE = "moderate"
    SEVERE = "severe"


@dataclass(frozen=True)
class Extent:
    right: float  # from 0 to FULL_LUNG
    left: float
    total: float
    grade: Grade
    zones: dict[str, float]  # the opaque share of each of ZONES. A lung's three average its extent over FULL_LUNG


def grade_of(total: float) -> Grade:
    """In whole points, 1 and 2 are mild, 3 to 5 are moderate, and 6 to 8 are severe."""
    if total == 0:
        return Grade.NONE
    if total < 2.5:
        return Grade.MILD
    return Grade.MODERATE if total < 5.5 else Grade.SEVERE
