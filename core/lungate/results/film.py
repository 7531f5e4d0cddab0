"""The question about one film and its answer, as every interface sees them."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Self

from lungate.results import notebook, wording
from lungate.results.acquisition import Acquisition
from lungate.results.extent import Extent
from lungate.results.notices import Notice
from lungate.results.reasons import Outcome, Reason, Refusal
from lungate.results.scores import Finding, Scores


class PictureKind(StrEnum):
    MASK = "mask"
    ACTIVATION = "activation"
    RESIDUAL = "residual"
    OVERLAY = "overlay"
    OPACITY_MASK = "opacity_mask"
    PREVIEW = "preview"


@dataclass(frozen=True)
class Request:
    image: bytes | memoryview = field(repr=False)
    id: str = ""
    age: float | None = None  # in years
    pictures: tuple[PictureKind, ...] = ()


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
    age_years: float | None = None  # the age that was used
    notices: tuple[Notice, ...] = ()
    extras: dict[str, Any] = field(default_factory=dict)  # answers with no field in `Scores`, by their proto names
    pictures: dict[PictureKind, bytes] = field(default_factory=dict, repr=False)  # PNG files
    acquisition: Acquisition = field(default_factory=Acquisition, repr=False, compare=False)  # to choose among films

    @classmethod
    def refused(cls, refusal: Refusal, release: str, id: str = "") -> Self:
        return cls(release, None, refusal.reason, refusal.words, id, refusal.instance_uid, refusal.study_uid)

    @property
    def outcome(self) -> Outcome:
        return self.reason_code.outcome if self.reason_code else Outcome.SCREENED

    @property
    def summary(self) -> str:
        """One plain sentence: what was seen, or why nothing was."""
        if self.scores:
            return wording.summary(self.scores)
        assert self.reason_code
        return wording.refusal_summary(self.reason_code, self.reason)

    @property
    def findings(self) -> dict[str, Finding]:
        return self.scores.findings if self.scores else {}

    @property
    def extent(self) -> Extent | None:
        """Of lung opacity. It is None for a film with no score, and for a release that does not measure it."""
        return self.scores.extent if self.scores else None

    @property
    def warnings(self) -> tuple[str, ...]:
        """The text of each notice that is no doubt."""
        doubts = self.scores.doubts if self.scores else ()
        return tuple(notice.text for notice in self.notices if notice.text not in doubts)

    def as_json(self) -> dict[str, Any]:
        body: dict[str, Any] = {"outcome": self.outcome, "summary": self.summary}
        if self.scores:
            body |= {"covid_probability": self.scores.covid_probability, **asdict(self.scores), **self.extras}
            body |= {"age_years": self.age_years, "warnings": self.warnings}
        else:
            body |= {"reason": self.reason, "reason_code": self.reason_code}
        body["notices"] = [asdict(notice) for notice in self.notices]
        names = {"release": self.release, "instance_uid": self.instance_uid, "study_uid": self.study_uid}
        return body | {key: value for key, value in names.items() if value}

    def _repr_html_(self) -> str:
        lines = [wording.sentence(warning) for warning in self.warnings]
        if self.scores:
            lines += [*wording.figures(self.scores), *self.scores.limits]
        lines.append(f"Release {self.release}. {wording.DISCLAIMER}")
        return notebook.as_html(self.summary, lines, self.pictures.get(PictureKind.OVERLAY))
