"""What the doctor found on one backend, and how that is worded."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from lungate.results.film import Result

SAME_DECISIONS = 0.99  # a film that lies on a threshold may cross it by any rounding
_SATURATED = 0.8  # a stage that is busy for less of the time holds nothing up
_STAGES = {
    "gateway": "the gateway's own process: run more gateways",
    "decoding": "decoding: add cores",
    "networks": "the networks",
    "pipeline": "cropping and scoring: add cores and workers",
    "callers": "none, as no stage was kept busy: raise --callers",
}


@dataclass(frozen=True)
class Agreement:
    """Of a backend's answers under load with the processor's answers to the same films, each alone."""

    films: int
    same_decisions: int
    largest_difference: float  # in any probability
    tolerance: float

    @classmethod
    def of(cls, answers: Iterable[tuple[int, Result, Result]], tolerance: float) -> Self:
        """From each call's film number, answer and expected answer."""
        films, changed, largest = set(), set(), 0.0
        for film, found, expected in answers:
            films.add(film)
            if _decisions(found) != _decisions(expected):
                changed.add(film)
            ours, theirs = _probabilities(found), _probabilities(expected)
            largest = max([largest, *(abs(ours[name] - theirs[name]) for name in ours.keys() & theirs.keys())])
        return cls(len(films), len(films - changed), largest, tolerance)

    @property
    def passed(self) -> bool:
        return self.same_decisions >= SAME_DECISIONS * self.films and self.largest_difference <= self.tolerance


@dataclass(frozen=True)
class Speed:
    films_per_second: float
    mean_batch: float
    lone_film_ms: float
    ms_per_film: dict[str, float]  # by stage
    busy: dict[str, float]  # the share of the time, for the gateway's process, the decoders and the workers
    limited_by: str


@dataclass(frozen=True)
class Report:
    backend: str
    load_seconds: float | None = None  # None if the models did not load, or failed a self-check
    failure: str = ""
    agreement: Agreement | None = None
    speed: Speed | None = None

    @property
    def passed(self) -> bool:
        return not self.failure and (self.agreement is None or self.agreement.passed)


def limiting_stage(busy: dict[str, float], ms_per_film: dict[str, float]) -> str:
    busiest = max(busy, key=lambda part: busy[part])
    if busy[busiest] < _SATURATED:
        return "callers"
    if busiest == "workers":
        return "networks" if ms_per_film["networks"] >= ms_per_film["pipeline"] else "pipeline"
    return "decoding" if busiest == "decoders" else "gateway"


def describe(report: Report) -> str:
    rows = {}
    if report.load_seconds is not None:
        rows["Self-checks"] = f"passed, after {report.load_seconds:.1f} s of loading and warming up"
    if report.failure:
        rows["Failure"] = report.failure
    if agreement := report.agreement:
        rows["Agreement"] = (
            f"the same decisions on {agreement.same_decisions} of {agreement.films} files; probabilities within "
            f"{agreement.largest_difference:.1e}, where {agreement.tolerance:.0e} is allowed"
        )
    if speed := report.speed:
        rows["Films a second"] = f"{speed.films_per_second:.1f}"
        rows["Mean batch"] = f"{speed.mean_batch:.1f}"
        rows["A lone film"] = f"{speed.lone_film_ms:.0f} ms"
        rows["ms for a film"] = ", ".join(f"{stage} {ms:.2f}" for stage, ms in speed.ms_per_film.items())
        rows["Busy"] = ", ".join(f"{part} {share:.0%}" for part, share in speed.busy.items())
        rows["Limited by"] = _STAGES[speed.limited_by]
    lines = [f"  {name:16}{text}" for name, text in rows.items()]
    return "\n".join([f"{report.backend}: {'passed' if report.passed else 'FAILED'}", *lines])


def _decisions(result: Result) -> list[object]:
    if result.scores is None:
        return [result.reason_code]
    return [result.scores.decision, *(finding.decision for finding in result.findings.values())]


def _probabilities(result: Result) -> dict[tuple[str, str], float]:
    classes = result.scores.probabilities if result.scores else {}
    findings = {("finding", name): finding.probability for name, finding in result.findings.items()}
    return findings | {("class", name): probability for name, probability in classes.items()}
