"""The bridge's metrics."""

from collections.abc import Iterable
from enum import StrEnum

from prometheus_client import CollectorRegistry, Counter, Gauge

from lungate.results.reasons import Outcome
from lungate_gateway.pacs.drops import DropReason, Rejection
from lungate_gateway.pacs.queue import Queue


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


class Metrics:
    def __init__(self, queue: Queue) -> None:
        self.registry = CollectorRegistry()
        steps = (*Outcome, DropReason.OTHER_BODY_PART, "delivered", "retried")
        self.received = self._counter("received", "Objects sent to us, by what became of them.", "outcome", Receipt)
        self.worked = self._counter("worked", "Steps taken on queued films.", "outcome", steps)
        self.rejected = self._counter("rejected", "Associations rejected or broken off.", "reason", Rejection)

        films = Gauge("lungate_pacs_queue_films", "Unfinished films.", ["state"], registry=self.registry)
        for state in queue.counts():
            films.labels(state).set_function(lambda state=state: queue.counts()[state])  # type: ignore[misc]
        oldest = Gauge(
            "lungate_pacs_oldest_film_seconds", "The age of the oldest film still being tried.", registry=self.registry
        )
        oldest.set_function(queue.oldest_seconds)

    def _counter(self, name: str, description: str, label: str, values: Iterable[str]) -> Counter:
        counter = Counter(f"lungate_pacs_{name}", description, [label], registry=self.registry)
        for value in values:  # each starts at 0, so that Prometheus sees its first increase
            counter.labels(value)
        return counter
