"""Which age a film is screened at, and whether the release is for patients of that age."""

from lungate.imaging.image import Tags
from lungate.results.notices import Notice, NoticeCode
from lungate.results.wording import notice


def check_age(given: float | None, tags: Tags, age_range: tuple[float, float]) -> tuple[float | None, list[Notice]]:
    """The age to use, from the caller's and the file's, with any notices about it."""
    age = tags.age if given is None else given
    youngest, oldest = age_range
    if age is not None and not youngest <= age <= oldest:
        return age, [notice(NoticeCode.AGE_OUT_OF_RANGE, youngest=youngest, oldest=oldest)]
    return age, []
