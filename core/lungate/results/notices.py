"""Doubts, which make a decision indeterminate, and warnings, which do not."""

from dataclasses import dataclass
from enum import StrEnum


class NoticeCode(StrEnum):
    CLASSIFIERS_DISAGREE = "classifiers_disagree"
    UNLIKE_TRAINING_FILMS = "unlike_training_films"
    BORDERLINE = "borderline"
    AGE_OUT_OF_RANGE = "age_out_of_range"
    AGES_DISAGREE = "ages_disagree"
    AGE_UNREADABLE = "age_unreadable"
    AGE_TAG_IGNORED = "age_tag_ignored"
    LOOKS_LIKE_A_CHILD = "looks_like_a_child"
    GLARE = "glare"
    MIRRORED = "mirrored"
    LUNGS_CUT_OFF = "lungs_cut_off"
    SURROUND_REMOVED = "surround_removed"
    ROTATED = "rotated"
    INVERTED = "inverted"
    WINDOW_IGNORED = "window_ignored"
    BODY_PART_TAG_IGNORED = "body_part_tag_ignored"
    VIEW_TAG_IGNORED = "view_tag_ignored"


DOUBTS = frozenset(
    {
        NoticeCode.CLASSIFIERS_DISAGREE,
        NoticeCode.UNLIKE_TRAINING_FILMS,
        NoticeCode.BORDERLINE,
        NoticeCode.AGE_OUT_OF_RANGE,
        NoticeCode.AGES_DISAGREE,
        NoticeCode.AGE_UNREADABLE,
        NoticeCode.LOOKS_LIKE_A_CHILD,
        NoticeCode.GLARE,
        NoticeCode.MIRRORED,
    }
)
DOUBTS_OF_AN_ALL_CLEAR = frozenset({NoticeCode.LUNGS_CUT_OFF})  # what was seen stands, but more may lie out of sight
OUT_OF_RANGE = frozenset({NoticeCode.AGE_OUT_OF_RANGE, NoticeCode.LOOKS_LIKE_A_CHILD})


@dataclass(frozen=True)
class Notice:
    code: str  # a NoticeCode, unless it came from a newer gateway
    text: str
