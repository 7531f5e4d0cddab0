"""What the models make of a screened film."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Self

from lungate.results.extent import Extent


class Decision(StrEnum):
    SUSPECTED = "suspected"
    NOT_SUSPECTED = "not_suspected"
    INDETERMINATE = "indeterminate"


class FindingDecision(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    INDETERMINATE = "indeterminate"


@dataclass(frozen=True)
class Finding:
    probability: float
    threshold: float
    decision: FindingDecision


@dataclass(frozen=True)
class Member:
    """One classifier of the ensemble."""

    name: str
    probability: float  # of the target, had this classifier decided alone
    logits: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Scores:
    """What a release has no model for is None, or empty."""

    decision: Decision  # about the target, or else about whether any finding is present
    doubts: tuple[str, ...] = ()
    out_of_range: bool = False  # the release is not for this patient, so people are shown none of the numbers
    target: str | None = None
    threshold: float | None = None
    prevalence: float | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    members: tuple[Member, ...] = ()
    findings: dict[str, Finding] = field(default_factory=dict)
    extent: Extent | None = None  # of lung opacity
    opacity_leads: bool = False  # in the summary, because the release has no target that it can tell apart
    anomaly_score: float | None = None
    anomaly_percentile: float | None = None
    anomaly_scores: dict[str, float] = field(default_factory=dict)
    limits: tuple[str, ...] = ()

    @property
    def probability(self) -> float | None:
        """Of the target class."""
        return self.probabilities[self.target] if self.target else None

    @property
    def covid_probability(self) -> float | None:
        return self.probabilities.get("covid")

    @property
    def firm_extent(self) -> Extent | None:
        """The extent, unless the film is in doubt."""
        return None if self.doubts else self.extent

    @property
    def clears_anything(self) -> bool:
        """Whether any of its decisions says that something is not there."""
        absent = any(finding.decision is FindingDecision.ABSENT for finding in self.findings.values())
        return absent or self.decision is Decision.NOT_SUSPECTED

    @property
    def flags_anything(self) -> bool:
        """Whether any of its decisions says that something is there."""
        present = any(finding.decision is FindingDecision.PRESENT for finding in self.findings.values())
        return present or self.decision is Decision.SUSPECTED

    def in_doubt(self, doubts: tuple[str, ...]) -> Self:
        """The same probabilities, with no firm decision."""
        findings = {
            name: replace(finding, decision=FindingDecision.INDETERMINATE) for name, finding in self.findings.items()
        }
        return replace(self, doubts=doubts, decision=Decision.INDETERMINATE, findings=findings)
