"""One version of a study's result, from which each object and message is made."""

from dataclasses import dataclass
from datetime import datetime

from pydicom import Dataset

from lungate.results import study_wording, wording
from lungate.results.film import Result
from lungate.results.study import StudyResult
from lungate_gateway.header import text

RESEARCH = "RESEARCH ONLY, NOT FOR DIAGNOSIS"


@dataclass(frozen=True)
class Document:
    uid: str  # of its report
    made: datetime
    source: Dataset  # the tags that it copies from its film
    answer: StudyResult | None  # a withdrawal has none
    predecessors: tuple[tuple[str, str], ...] = ()  # the study and report UIDs of the results that it replaces
    previous_taken: datetime | None = None  # when the film that it is compared with was

    @property
    def result(self) -> Result | None:
        return self.answer.result if self.answer else None

    @property
    def summary(self) -> str:
        return self.answer.summary if self.answer else study_wording.WITHDRAWN

    @property
    def is_correction(self) -> bool:
        """Whether a reader may find an earlier result beside it."""
        ours = text(self.source, "StudyInstanceUID")
        return self.answer is not None and any(study_uid == ours for study_uid, _ in self.predecessors)

    def title(self, length: int) -> str:
        """The summary, for a list of series."""
        before, after = "Corrected: " if self.is_correction else "", " (research)"
        if not self.answer:
            return f"{study_wording.WITHDRAWN_TITLE}{after}"
        room = length - len(before) - len(after)
        return before + study_wording.title(self.answer.result, self.answer.change, room) + after

    def cautions(self) -> list[str]:
        """What a reader must not miss, beside the summary."""
        corrected = [study_wording.CORRECTED] if self.is_correction else []
        return corrected + [wording.sentence(words) for words in (self.result.warnings if self.result else ())]

    def figures(self) -> list[str]:
        if not (self.answer and self.answer.result.scores):
            return []
        lines = wording.figures(self.answer.result.scores)
        if change := self.answer.change:
            lines.append(study_wording.comparison(change, self.previous_taken))
        return lines

    def remarks(self) -> list[str]:
        """Which film was used, and what the release cannot do."""
        if not (self.answer and self.answer.result.scores):
            return []
        chosen = [study_wording.chosen(self.answer.choice, 1 + len(self.answer.passed_over))]
        return [*(chosen if self.answer.passed_over else ()), *self.answer.result.scores.limits]
