"""Which of a study's films was used, and why the others were not."""

from dataclasses import dataclass
from enum import StrEnum

from lungate.results.reasons import Reason


class Choice(StrEnum):
    """Why a film was used."""

    ONLY_FILM = "only_film"  # that could be screened
    ORIGINAL = "original"
    LATEST = "latest"
    FIRST_COPY = "first_copy"
    NONE_SCREENED = "none_screened"


class Omission(StrEnum):
    """Why a film was passed over."""

    NOT_SCREENED = "not_screened"
    DERIVED = "derived"
    REPEATED = "repeated"


@dataclass(frozen=True)
class PassedOver:
    index: int  # among the study's films, as they were sent
    omission: Omission
    reason: str
    reason_code: Reason | None = None  # if it could not be screened
    id: str = ""
    instance_uid: str = ""
