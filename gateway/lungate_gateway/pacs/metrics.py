"""The bridge's metrics."""

from collections.abc import Iterable
from enum import StrEnum

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from lungate.results.reasons import Outcome
from lungate_gateway.pacs.drops import Rejection
from lungate_gateway.pacs.queue.history import History


class Receipt(StrEnum):
    """What became of an object on its arrival."""

    QUEUED = "queued"
    REPEAT = "repeat"
    OWN = "own"
    OTHER = "other"
    OLD = "old"
    UNREADABLE = "unreadable"
    FULL = "full"
    UNAVAILABLE = "unavailable"


class Work(StrEnum):
    """A step on a study, other than a new result, which is counted by its `Outcome`."""

    OTHER_BODY_PART = "other_body_part"
    PASSED_OVER = "passed_over"
    WITHDRAWN = "withdrawn"
    RESENT = "resent"
    DELIVERED = "delivered"
    REFUSED = "refused"
    RETRIED = "retried"


class Metrics:
    def __init__(self, history: History) -> None:
        self.registry = CollectorRegistry()
        self.received = self._counter("received", "Objects sent to us, by what became of them.", "outcome", Receipt)
        self.worked = self._counter("worked", "Steps taken on queued studies.", "outcome", (*Outcome, *Work))
        self.rejected = self._counter("rejected", "Associations rejected or broken off.", "reason", Rejection)
        self.registry.register(_Backlog(history))

    def _counter(self, name: str, description: str, label: str, values: Iterable[str]) -> Counter:
        counter = Counter(f"lungate_pacs_{name}", description, [label], registry=self.registry)
        for value in values:  # each starts at 0, so that Prometheus sees its first increase
            counter.labels(value)
        return counter


class _Backlog(Collector):
    """It counts all states at one moment, so that a study on its way from one to the next is never missed."""

    def __init__(self, history: History) -> None:
        self._history = history

    def collect(self) -> Iterable[GaugeMetricFamily]:
        films = GaugeMetricFamily("lungate_pacs_queue_films", "Unfinished films and results.", labels=["state"])
        for state, count in self._history.counts().items():
            films.add_metric([state], count)
        oldest = "The age of the oldest film or result still being tried."
        return films, GaugeMetricFamily("lungate_pacs_oldest_film_seconds", oldest, self._history.oldest_seconds())
