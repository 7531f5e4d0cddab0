"""The answer about a study: the result of one of its films, why that one, and how it compares with the last."""

from dataclasses import asdict, dataclass
from typing import Any

from lungate.results import study_wording
from lungate.results.change import Change
from lungate.results.choice import Choice, PassedOver
from lungate.results.film import Request, Result


@dataclass(frozen=True)
class Previous:
    """The patient's previous film or result, to compare with."""

    given: Request | Result


@dataclass(frozen=True)
class StudyResult:
    result: Result  # of the film that was used. If none could be screened, it is the most telling refusal.
    index: int = 0  # of that film
    choice: Choice = Choice.NONE_SCREENED
    passed_over: tuple[PassedOver, ...] = ()
    change: Change | None = None  # if a previous result or film was given
    request_id: str = ""  # of the call, in the gateway's log

    @property
    def summary(self) -> str:
        """What the film shows, and then how that has changed."""
        if self.change and self.change.direction:
            return f"{self.result.summary} {study_wording.change(self.change)}"
        return self.result.summary

    @property
    def choice_text(self) -> str:
        return study_wording.CHOICES[self.choice]

    def as_json(self) -> dict[str, Any]:
        change = self.change and asdict(self.change) | {"text": study_wording.change(self.change)}
        return {
            "summary": self.summary,
            "result": self.result.as_json(),
            "index": self.index,
            "choice": self.choice,
            "choice_text": self.choice_text,
            "passed_over": [asdict(film) for film in self.passed_over],
            "change": change,
            "request_id": self.request_id,
        }
