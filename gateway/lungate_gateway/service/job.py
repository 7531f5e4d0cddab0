"""The record of one film: its metrics, its trace and its line in the audit log."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lungate.releases.manifest import Release
from lungate.results.film import Result
from lungate_gateway.observability.logs import fields
from lungate_gateway.observability.metrics import Failure, Metrics
from lungate_gateway.observability.tracing import Tracing
from lungate_gateway.service.errors import failure_of

log = logging.getLogger(__name__)

_TRACED = ("request_id", "outcome", "release")


class Job:
    def __init__(self, request_id: str, caller: str, metrics: Metrics, tracing: Tracing) -> None:
        self.audit = {"request_id": request_id, "caller": caller}
        self._metrics, self._tracing = metrics, tracing
        self._arrived = time.perf_counter()

    @contextmanager
    def recorded(self, headers: Mapping[str, Any]) -> Iterator[Job]:
        """However the film ends, it is counted, traced and logged. `headers` may hold the caller's trace."""
        with self._tracing.span("screen", headers) as attributes:
            try:
                yield self
            except BaseException as error:
                self._failed(failure_of(error))
                raise
            finally:
                attributes |= {key: self.audit[key] for key in _TRACED if key in self.audit}
                log.info("audit", extra=fields(**self.audit, ms=round(1000 * self._seconds(), 1)))

    def answered(self, result: Result, release: Release) -> None:
        self._metrics.answered(result, release, self._seconds())
        self.audit |= {"release": result.release, "outcome": result.outcome}
        if result.scores:
            self.audit["decision"] = result.scores.decision
        else:
            self.audit["reason"] = str(result.reason_code)

    def record_stages(self, stages: Iterable[tuple[str, float, float]]) -> None:
        """Each one's name, start and end, by `time.monotonic`. They are timed wherever they run."""
        for name, started, ended in stages:
            self._metrics.stage(name).observe(ended - started)
            self._tracing.past_span(name, started, ended)

    def headers(self) -> Mapping[str, str]:
        return self._tracing.headers()

    def _failed(self, failure: Failure) -> None:
        self.audit["outcome"] = failure
        self._metrics.requests.labels(failure).inc()
        if failure is Failure.UNAVAILABLE:
            self._metrics.backend_errors.inc()
        elif failure is Failure.INTERNAL:
            log.exception("a film failed", extra=fields(request_id=self.audit["request_id"]))

    def _seconds(self) -> float:
        return time.perf_counter() - self._arrived
