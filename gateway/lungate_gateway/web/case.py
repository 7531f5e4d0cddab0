"""A case: one film that was screened on the page."""

import unicodedata
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from lungate.results.change import Change
from lungate.results.film import Result
from lungate.results.study import StudyResult


class MailState(StrEnum):
    NONE = "none"  # the page has no mail server
    SENDING = "sending"
    SENT = "sent"
    FAILED = "failed"


@dataclass(frozen=True, repr=False)
class Details:
    """What came with the film. It is shown to the case's owner, and never goes into a URL, a log or an e-mail."""

    reference: str  # of the patient, as it was typed
    age: int
    sex: str
    file_name: str
    patient_id: str = ""  # from the file's tags
    contradictions: tuple[str, ...] = ()  # between what was typed, the file's tags and the previous case


@dataclass(frozen=True)
class Comparison:
    previous_code: str
    previous_taken: datetime
    change: Change


@dataclass(frozen=True)
class Case:
    code: str
    created: datetime
    details: Details
    study: str  # the same for two uploads of one study or one file, which are not compared
    taken: datetime  # in local time: by the film's tags, or else when it was uploaded
    dated: bool  # whether that is by its tags
    result: Result = field(repr=False)
    mail: MailState = MailState.NONE
    comparison: Comparison | None = None
    previous_deleted: bool = False  # and the comparison with it

    @property
    def summary(self) -> str:
        return StudyResult(self.result, change=self.comparison.change if self.comparison else None).summary


def fold(reference: str) -> str:
    """The form in which references are compared."""
    return unicodedata.normalize("NFKC", reference).casefold()
