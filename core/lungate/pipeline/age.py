"""Which age a film is screened at, and whether the release is for patients of that age."""

from collections.abc import Sequence

from lungate.imaging.image import Tags
from lungate.results.notices import Notice, NoticeCode
from lungate.results.wording import notice

_TOLERANCE = 2  # in years, since one source rounds, another truncates, and a birthday may lie between them
_CAPPED = 89  # anonymisers write all ages from here up as one


def ages_disagree(ages: Sequence[float]) -> bool:
    return max(ages) - min(ages) >= _TOLERANCE and min(ages) < _CAPPED


def check_age(
    given: float | None, tags: Tags, age_range: tuple[float, float], *, looks_like_a_child: bool = False
) -> tuple[float | None, list[Notice]]:
    """The age to use, from the caller's and the file's, with any notices about it.

    No source overrules another. An age outside the release's range is used if there is one, so that a child is never
    taken for an adult.
    """
    ages = [age for age in (given, tags.age, tags.age_by_dates) if age is not None]
    youngest, oldest = age_range
    notices = []
    if not ages:
        if tags.age_unreadable:
            notices.append(notice(NoticeCode.AGE_UNREADABLE))
        if looks_like_a_child and youngest > 0:
            notices.append(notice(NoticeCode.LOOKS_LIKE_A_CHILD))
        return None, notices
    outside = [age for age in ages if not youngest <= age <= oldest]
    if outside:
        notices.append(notice(NoticeCode.AGE_OUT_OF_RANGE, age=outside[0], youngest=youngest, oldest=oldest))
    if ages_disagree(ages):
        notices.append(notice(NoticeCode.AGES_DISAGREE, least=min(ages), most=max(ages)))
    if tags.age_unreadable:
        notices.append(notice(NoticeCode.AGE_TAG_IGNORED))
    return (outside or ages)[0], notices
