"""Taking films from the event loop to the pipeline's threads, and keeping the record of each."""

import asyncio
import contextvars
import hashlib
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

from lungate.errors import Abandoned, BackendError
from lungate.imaging.image import GreyImage
from lungate.imaging.pool import Decoders
from lungate.pipeline.evidence import Observer
from lungate.pipeline.screening import Pipeline, screen
from lungate.results.film import Request, Result
from lungate_gateway.observability.logs import fields
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.observability.tracing import Tracing
from lungate_gateway.service.admission import Overloaded
from lungate_gateway.service.rollout import Rollout

log = logging.getLogger(__name__)


class Job(Observer):
    """One film's passage. Its `record` becomes the audit line."""

    def __init__(self, caller: str, metrics: Metrics, tracing: Tracing) -> None:
        self.record = {"request_id": uuid.uuid4().hex, "caller": caller}
        self.arrived = time.perf_counter()
        self.request: Request | None = None  # dropped as soon as the caller gives up
        self._metrics, self._tracing = metrics, tracing

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        if self.request is None:
            raise Abandoned("the caller stopped waiting")
        with self._metrics.stages.labels(name).time(), self._tracing.span(name):
            yield

    def headers(self) -> Mapping[str, str]:
        return self._tracing.headers()


class Handler:
    def __init__(self, rollout: Rollout, decoders: Decoders, threads: int, metrics: Metrics, tracing: Tracing) -> None:
        self.threads = threads
        self._rollout, self._decoders, self._metrics, self._tracing = rollout, decoders, metrics, tracing
        self._pool, self._hashers, self._shadows = (ThreadPoolExecutor(count) for count in (threads, threads, 1))
        self._shadow_free = threading.Lock()
        self._running = 0

    @contextmanager
    def job(self, caller: str, headers: Mapping[str, Any]) -> Iterator[Job]:
        """However a film ends, it is counted, traced and written to the audit log."""
        job = Job(caller, self._metrics, self._tracing)
        with self._tracing.span("screen", headers) as attributes:
            try:
                yield job
            except BaseException as error:
                job.record["outcome"] = outcome = failure(error)
                self._metrics.requests.labels(outcome).inc()
                if outcome == "unavailable":
                    self._metrics.backend_errors.inc()
                elif outcome == "internal":
                    log.exception("a film failed", extra=fields(request_id=job.record["request_id"]))
                raise
            finally:
                job.request = None
                attributes |= {
                    key: job.record[key] for key in ("request_id", "outcome", "release") if key in job.record
                }
                log.info("audit", extra=fields(**job.record, ms=round(1000 * (time.perf_counter() - job.arrived), 1)))

    async def screen(self, job: Job, request: Request) -> Result:
        job.request = request
        self._running += 1
        try:
            work = self._pool.submit(contextvars.copy_context().run, self._work, job, time.perf_counter())
            result, pipeline = await asyncio.wrap_future(work)
        finally:
            self._running -= 1
        self._metrics.answered(result, pipeline.release, time.perf_counter() - job.arrived)
        job.record |= {"release": result.release, "outcome": result.outcome}
        job.record |= {"decision": result.scores.decision} if result.scores else {"reason": str(result.reason_code)}
        return result

    def close(self) -> None:
        for pool in (self._pool, self._hashers, self._shadows):
            pool.shutdown(cancel_futures=True)

    def _work(self, job: Job, queued: float) -> tuple[Result, Pipeline]:
        if (request := job.request) is None:
            raise Abandoned("the caller stopped waiting")
        self._metrics.stages.labels("queue").observe(time.perf_counter() - queued)
        routing = self._rollout.routing
        chosen = routing.live
        digest: Callable[[], str] = cache(lambda: hashlib.sha256(request.image).hexdigest())
        if len(request.image) > 2**20:  # hashed while it is decoded; for a small file, waking a thread costs more
            digest = self._hashers.submit(digest).result

        def choose(study: str) -> Pipeline:
            nonlocal chosen
            if "canary" in routing.pipelines:
                chosen = routing.choose(study or digest())
            return chosen

        result, picture = screen(request, self._decoders, choose, routing.image_sizes, job)
        job.record["image_sha256"] = digest()
        if picture and (shadow := routing.pipelines.get("shadow")):
            if self._running <= self.threads and self._shadow_free.acquire(blocking=False):
                self._shadows.submit(self._compare, shadow, picture, replace(request, pictures=()), result)
            else:
                self._metrics.shadow.labels(shadow.release.name, "dropped").inc()
        return result, chosen

    def _compare(self, shadow: Pipeline, picture: GreyImage, request: Request, live: Result) -> None:
        verdict = "failed"
        try:
            answers = {each.scores and each.scores.decision for each in (live, shadow.examine(picture, request))}
            verdict = "agree" if len(answers) == 1 else "disagree"
        finally:
            self._shadow_free.release()
            self._metrics.shadow.labels(shadow.release.name, verdict).inc()


def failure(error: BaseException) -> str:
    """Which of the metrics' FAILURES an error is."""
    if isinstance(error, asyncio.CancelledError | Abandoned):
        return "abandoned"
    return (
        "overloaded"
        if isinstance(error, Overloaded)
        else "unavailable"
        if isinstance(error, BackendError)
        else "internal"
    )
