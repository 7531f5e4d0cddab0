"""The question and the answer, as every interface sees them."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Self

from lungate.results.reasons import Outcome, Reason, Refusal

NOTICE = "Research software, not a medical device. A result is no diagnosis."


class Decision(StrEnum):
    SUSPECTED = "suspected"
    NOT_SUSPECTED = "not_suspected"
    INDETERMINATE = "indeterminate"


class PictureKind(StrEnum):
    MASK = "mask"
    ACTIVATION = "activation"
    RESIDUAL = "residual"
    OVERLAY = "overlay"


@dataclass(frozen=True)
class Request:
    image: bytes | memoryview = field(repr=False)
    id: str = ""
    age: float | None = None  # in years; takes the place of the age in a DICOM file
    pictures: tuple[PictureKind, ...] = ()


@dataclass(frozen=True)
class Member:
    name: str
    probability: float  # of the target, had this classifier decided alone
    logits: dict[str, float]


@dataclass(frozen=True)
class Scores:
    target: str
    threshold: float
    prevalence: float
    decision: Decision
    doubts: tuple[str, ...]
    probabilities: dict[str, float]
    members: tuple[Member, ...]
    anomaly_score: float
    anomaly_percentile: float
    anomaly_scores: dict[str, float]
    limits: tuple[str, ...]

    @property
    def probability(self) -> float:
        """Of the target class."""
        return self.probabilities[self.target]

    @property
    def covid_probability(self) -> float | None:
        return self.probabilities.get("covid")


@dataclass(frozen=True)
class Result:
    """It has either `scores` or a `reason`, so an unscreened film can never read as probability 0."""

    release: str
    scores: Scores | None = None
    reason_code: Reason | None = None
    reason: str = ""
    id: str = ""
    instance_uid: str = ""
    study_uid: str = ""
    warnings: tuple[str, ...] = ()
    pictures: dict[PictureKind, bytes] = field(default_factory=dict, repr=False)  # PNG files

    @classmethod
    def refused(cls, refusal: Refusal, release: str, id: str = "") -> Self:
        return cls(release, None, refusal.reason, refusal.words, id, refusal.instance_uid, refusal.study_uid)

    @property
    def outcome(self) -> Outcome:
        return self.reason_code.outcome if self.reason_code else Outcome.SCREENED

    def as_json(self) -> dict[str, Any]:
        if self.scores:
            body = {
                "covid_probability": self.scores.covid_probability,
                **asdict(self.scores),
                "warnings": self.warnings,
            }
        else:
            body = {"reason": self.reason, "reason_code": self.reason_code}
        names = {"release": self.release, "instance_uid": self.instance_uid, "study_uid": self.study_uid}
        return {"outcome": self.outcome} | body | {key: value for key, value in names.items() if value}
