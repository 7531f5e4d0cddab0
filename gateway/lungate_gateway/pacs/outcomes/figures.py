"""Live figures by release and month. They are worked out when outcomes come in, and kept for Prometheus."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Self

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from lungate.results.outcomes import Case, Group, by_group
from lungate_gateway.database import Database

_BINS = 10  # of equal width, as in the audit
_GAUGES = {
    "positives": "Studies whose outcome was positive.",
    "negatives": "Studies whose outcome was negative.",
    "sensitivity": "The share of positive studies that were flagged.",
    "specificity": "The share of negative studies that were not flagged.",
    "expected_positives": "The sum of the studies' probabilities.",
    "calibration_error": "The expected calibration error.",
}


@dataclass(frozen=True)
class Figures:
    release: str
    condition: str
    month: str
    positives: int
    negatives: int
    sensitivity: float | None
    specificity: float | None
    expected_positives: float
    calibration_error: float

    @classmethod
    def of(cls, group: Group, cases: Sequence[Case]) -> Self:
        found = [case.flagged for case in cases if case.positive]
        cleared = [not case.flagged for case in cases if not case.positive]
        gaps = dict.fromkeys(range(_BINS), 0.0)
        for case in cases:
            gaps[min(int(case.probability * _BINS), _BINS - 1)] += case.probability - case.positive
        return cls(
            *group,
            positives=len(found),
            negatives=len(cleared),
            sensitivity=_share(found),
            specificity=_share(cleared),
            expected_positives=sum(case.probability for case in cases),
            calibration_error=sum(map(abs, gaps.values())) / len(cases),
        )


def keep_figures(queue: Database, cases: Iterable[Case]) -> list[Figures]:
    figures = [Figures.of(group, own) for group, own in by_group(cases).items()]
    with queue.transaction() as db:
        db.execute("INSERT OR REPLACE INTO facts VALUES ('figures', ?)", [json.dumps(list(map(asdict, figures)))])
    return figures


class LiveFigures(Collector):
    def __init__(self, queue: Database) -> None:
        self._queue = queue

    def collect(self) -> Iterable[GaugeMetricFamily]:
        with self._queue.transaction() as db:
            row = db.execute("SELECT value FROM facts WHERE name = 'figures'").fetchone()
        groups = json.loads(row["value"]) if row else []
        for name, description in _GAUGES.items():
            gauge = GaugeMetricFamily(f"lungate_pacs_live_{name}", description, labels=Group._fields)
            for figures in groups:
                if figures[name] is not None:
                    gauge.add_metric([figures[label] for label in Group._fields], figures[name])
            yield gauge


def _share(answers: Sequence[bool]) -> float | None:
    return sum(answers) / len(answers) if answers else None
