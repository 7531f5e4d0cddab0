"""What the gateway tells Prometheus. No label ever comes from a file or a caller."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from lungate.releases.manifest import Release
from lungate.results.film import Result
from lungate.results.reasons import Outcome
from lungate.results.scores import Decision

_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2, 5, 10, 30)
_EDGES = [20, 40, 60, 80]  # fifths of the reference: few enough that a few hundred films fill them steadily


class Failure(StrEnum):
    """How a request can end without a result."""

    OVERLOADED = "overloaded"
    UNAUTHENTICATED = "unauthenticated"
    UNAVAILABLE = "unavailable"
    ABANDONED = "abandoned"
    INTERNAL = "internal"


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"lungate_{name}", text, labels, registry=self.registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"lungate_{name}", text, labels, registry=self.registry)

        def histogram(name: str, text: str, *labels: str, buckets: Sequence[float] = _SECONDS) -> Histogram:
            return Histogram(f"lungate_{name}", text, labels, buckets=buckets, registry=self.registry)

        self.requests = counter("requests", "Films, by how they ended.", "outcome")
        self.refusals = counter("refusals", "Films that got no score, by reason.", "reason")
        self.decisions = counter("decisions", "Screened films.", "release", "decision")
        self.seconds = histogram("request_seconds", "From a film's arrival to its result.")
        self.stage = cache(histogram("stage_seconds", "Time in each stage.", "stage").labels)
        self.batch_size = histogram("batch_size", "Films in each batch.", buckets=(1, 2, 4, 8, 16, 32, 64))
        self.worker_seconds = counter("worker_seconds", "Time that the workers spent on batches.", "part")
        self.queue_requests = gauge("queue_requests", "Films waiting or being worked on.")
        self.queue_bytes = gauge("queue_bytes", "Bytes held or set aside for them.")
        self.backend_errors = counter("backend_errors", "Films that the backend could not run.")
        self.backend_up = gauge("backend_up", "Whether the live release can be run.")
        self.releases = gauge("release_info", "What is being served.", "role", "release")
        self.rollout_failed = gauge("rollout_failed", "Whether deployment.json names a release that cannot be served.")
        self.shadow = counter("shadow", "Films offered to the shadow release.", "release", "result")
        self.bins = counter("drift_films", "Films in each bin of a drift signal.", "release", "signal", "bin")
        self.reference = gauge("drift_reference", "Each bin's share of the reference.", "release", "signal", "bin")
        self._series = cache(Counter.labels)  # every film needs several, and `labels` checks its arguments each time
        # A series must exist at zero, or its first films are lost to `increase`.
        for outcome in (*Outcome, *Failure):
            self.requests.labels(outcome)

    def serving(self, roles: Mapping[str, Release]) -> None:
        self.releases.clear()
        self.reference.clear()
        for role, release in roles.items():
            self.releases.labels(role, release.name).set(1)
            if role == "shadow":
                for result in ("agree", "disagree", "dropped", "failed"):
                    self.shadow.labels(release.name, result)
                continue
            for decision in Decision:
                self.decisions.labels(release.name, decision)
            refused = release.reference.not_screened
            shares = {("outcome", "screened"): 1 - refused, ("outcome", "not_screened"): refused}
            shares |= {(signal, str(fifth + 1)): 0.2 for signal in release.reference.signals for fifth in range(5)}
            for labels, share in shares.items():
                self.bins.labels(release.name, *labels)
                self.reference.labels(release.name, *labels).set(share)

    def examined(self, films: int, seconds: float, network_seconds: float) -> None:
        """One batch."""
        self.batch_size.observe(films)
        self.worker_seconds.labels("networks").inc(network_seconds)
        self.worker_seconds.labels("pipeline").inc(max(0, seconds - network_seconds))

    def answered(self, result: Result, release: Release, seconds: float) -> None:
        self._series(self.requests, result.outcome).inc()
        self.seconds.observe(seconds)
        if result.outcome is not Outcome.ERROR:
            self._series(self.bins, release.name, "outcome", result.outcome).inc()
        if not (scores := result.scores):
            self.refusals.labels(result.reason_code).inc()
            return
        self._series(self.decisions, release.name, scores.decision).inc()
        values = {"probability": scores.probability, "anomaly": scores.anomaly_score}
        for signal, percentiles in release.reference.signals.items():
            fifth = bisect_left(_EDGES, values[signal] or 0, key=percentiles.item) + 1
            self._series(self.bins, release.name, signal, str(fifth)).inc()
