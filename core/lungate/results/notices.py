"""Doubts, which make a decision indeterminate, and warnings, which do not."""

from dataclasses import dataclass
from enum import StrEnum


class NoticeCode(StrEnum):
    CLASSIFIERS_DISAGREE = "classifiers_disagree"
    UNLIKE_TRAINING_FILMS = "unlike_training_films"
    AGE_OUT_OF_RANGE = "age_out_of_range"
    AGES_DISAGREE = "ages_disagree"
    AGE_UNREADABLE = "age_unreadable"
    AGE_TAG_IGNORED = "age_tag_ignored"
    ROTATED = "rotated"
    INVERTED = "inverted"
    WINDOW_IGNORED = "window_ignored"
    BODY_PART_TAG_IGNORED = "body_part_tag_ignored"
    VIEW_TAG_IGNORED = "view_tag_ignored"


DOUBTS = frozenset(
    {
        NoticeCode.CLASSIFIERS_DISAGREE,
        NoticeCode.UNLIKE_TRAINING_FILMS,
        NoticeCode.AGE_OUT_OF_RANGE,
        NoticeCode.AGES_DISAGREE,
        NoticeCode.AGE_UNREADABLE,
    }
)


@dataclass(frozen=True)
class Notice:
    code: str  # a NoticeCode, unless it came from a newer gateway
    text: str
