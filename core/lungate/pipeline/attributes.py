"""What a segmenter may see in a picture besides its lungs, and what follows from each."""

from collections.abc import Mapping
from enum import StrEnum

from lungate.results.notices import Notice, NoticeCode
from lungate.results.reasons import Reason, Refusal
from lungate.results.wording import notice


class Attribute(StrEnum):
    MIRRORED = "mirrored"  # by its anatomy, so a heart on the right counts too
    YOUNG_CHILD = "young_child"
    GLARE = "glare"
    CUT_OFF = "cut_off"  # some of the lungs lies outside the picture
    PARTIAL_CHEST = "partial_chest"  # about half of them does, or more
    SEVERAL_FILMS = "several_films"
    SURROUND = "surround"  # the film is a part of a screenshot or a photograph


Attributes = Mapping[str, float]  # log-odds by name. It is empty for a segmenter that never learned them

_THRESHOLDS = {Attribute.CUT_OFF: -2}  # a false alarm costs only a doubt, and a miss gives a false all-clear
_NOTICES = {Attribute.GLARE: NoticeCode.GLARE, Attribute.CUT_OFF: NoticeCode.LUNGS_CUT_OFF}


def shows(attributes: Attributes, attribute: Attribute) -> bool:
    return attribute in attributes and attributes[attribute] > _THRESHOLDS.get(attribute, 0)


def check_one_whole_chest(attributes: Attributes) -> None:
    if shows(attributes, Attribute.SEVERAL_FILMS):
        raise Refusal(Reason.SEVERAL_FILMS, "the picture shows more than one film, and each must be sent by itself")
    if shows(attributes, Attribute.PARTIAL_CHEST):
        raise Refusal(Reason.PARTIAL_CHEST, "the picture shows only part of a chest")


def attribute_notices(attributes: Attributes) -> list[Notice]:
    return [notice(code) for attribute, code in _NOTICES.items() if shows(attributes, attribute)]
