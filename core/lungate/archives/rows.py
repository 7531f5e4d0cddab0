"""The columns of a table of results, and one film's row."""

import threading
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any, Self

from lungate.archives.entries import Entry, as_text, short_digest
from lungate.archives.headers import header_cells
from lungate.archives.reading import Reader
from lungate.errors import Abandoned, LungateError
from lungate.parallel import in_order
from lungate.releases.manifest import Release
from lungate.results.extent import ZONES
from lungate.results.film import Result
from lungate.results.reasons import Refusal
from lungate.results.scores import Scores

if TYPE_CHECKING:
    from lungate.v1.screening_pb2 import DescribeReleaseResponse

Row = dict[str, Any]  # of JSON's types, so a date is text. A cell with no value is left out.
IDENTIFIERS = "patient_id", "accession_number"
_READS_FOR_EACH_THREAD = 3  # so that the cores have work while a store or a network drive answers


@dataclass(frozen=True)
class Layout:
    """Which release a table is of, and which columns it has. It is the same in this process and through a gateway."""

    release: str
    release_digest: str  # two repositories may each have a release of one name
    classes: tuple[str, ...]
    findings: tuple[str, ...]
    identifiers: bool

    @classmethod
    def of(cls, release: Release | DescribeReleaseResponse, *, identifiers: bool) -> Self:
        """The digest is of what a gateway tells of its release."""
        quality: Mapping[str, float]
        if isinstance(release, Release):
            head = release.heads.classes
            classes, findings = head.names if head else (), sorted(release.heads.findings)
            fitted = (head.calibration.threshold, head.calibration.prevalence) if head else (0.0, 0.0)
            quality = {} if release.quality_from else release.quality
        else:
            classes, findings = tuple(release.classes), list(release.findings)
            fitted, quality = (release.threshold, release.prevalence), release.quality
        checksums = [model.sha256 for model in release.models]
        digest = short_digest(release.name, checksums, fitted, sorted(quality.items()))
        return cls(release.name, digest, tuple(classes), tuple(findings), identifiers)

    @property
    def columns(self) -> dict[str, type]:
        columns: dict[str, type] = {"file": str, "outcome": str, "decision": str}
        columns |= {self._class_column(name): float for name in self.classes}
        columns |= {"target": str, "threshold": float, "prevalence": float}
        for name in self.findings:
            columns |= {f"{name}_probability": float, f"{name}_threshold": float, f"{name}_decision": str}
        columns |= {"extent_right": float, "extent_left": float, "extent_total": float, "extent_grade": str}
        columns |= {f"extent_{zone}": float for zone in ZONES}
        columns |= {"anomaly_score": float, "anomaly_percentile": float, "out_of_range": bool}
        columns |= {"notices": str, "summary": str, "reason_code": str, "reason": str}
        if self.identifiers:
            columns |= dict.fromkeys(IDENTIFIERS, str)
        columns |= {"study_uid": str, "series_uid": str, "instance_uid": str, "study_date": date}
        columns |= {"scanner": str, "view": str, "sex": str, "age_years": float}
        return columns | {"release": str, "release_digest": str, "input_digest": str}

    def row(self, entry: Entry, film: bytes, result: Result) -> Row:
        if result.release != self.release:
            raise LungateError(
                f"the gateway answered with release {result.release}, and this table is of {self.release}. "
                "A table holds one release's results, so wait until the gateway serves only one"
            )
        row = {
            "file": as_text(entry.file),
            "outcome": result.outcome,
            "notices": " ".join(notice.code for notice in result.notices),
            "summary": result.summary,
            "reason_code": result.reason_code,
            "reason": result.reason,
            "age_years": result.age_years,
            "release": self.release,
            "release_digest": self.release_digest,
            "input_digest": entry.input_digest,
            **header_cells(film, identifiers=self.identifiers),
            **(self._score_cells(result.scores) if result.scores else {}),
        }
        return {column: cell for column, cell in row.items() if cell is not None and cell != ""}

    def _score_cells(self, scores: Scores) -> Row:
        row: Row = {self._class_column(name): each for name, each in scores.probabilities.items()}
        row |= {"decision": scores.decision, "target": scores.target, "threshold": scores.threshold}
        row |= {"prevalence": scores.prevalence, "out_of_range": scores.out_of_range}
        row |= {"anomaly_score": scores.anomaly_score, "anomaly_percentile": scores.anomaly_percentile}
        for name, finding in scores.findings.items():
            row[f"{name}_probability"] = finding.probability
            row[f"{name}_threshold"] = finding.threshold
            row[f"{name}_decision"] = finding.decision
        if extent := scores.extent:
            row |= {"extent_right": extent.right, "extent_left": extent.left}
            row |= {"extent_total": extent.total, "extent_grade": extent.grade}
            row |= {f"extent_{zone}": share for zone, share in extent.zones.items()}
        return row

    def _class_column(self, name: str) -> str:
        return f"{name}_class_probability" if name in self.findings else f"{name}_probability"


def screen_rows(
    entries: Iterable[Entry],
    reader: Reader,
    screen: Callable[..., Result],
    layout: Layout,
    threads: int,
    stopping: threading.Event | None = None,
) -> Generator[Row]:
    """`screen` is a Screener's or a client's, and is called by at most `threads` at once."""
    stopping = stopping or threading.Event()
    turn = threading.Semaphore(threads)

    def row(entry: Entry) -> Row:
        try:
            film = reader.read(entry)
        except Refusal as refusal:
            return layout.row(entry, b"", Result.refused(refusal, layout.release))
        with turn:
            if stopping.is_set():
                raise Abandoned("the run has stopped")
            result = screen(film, age=entry.age, pictures=())
        return layout.row(entry, film, result)

    yield from in_order(row, entries, threads * _READS_FOR_EACH_THREAD, stopping)
