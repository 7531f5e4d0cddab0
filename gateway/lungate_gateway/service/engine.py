"""Running admitted films through the pipeline, off the event loop."""

import asyncio
import contextvars
import hashlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from lungate.imaging.pool import Decoders
from lungate.pipeline.screening import Pipeline, screen
from lungate.releases.manifest import Release
from lungate.results.film import Result
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.service.job import Job
from lungate_gateway.service.rollout import Rollout
from lungate_gateway.service.shadow import Shadow


class Engine:
    def __init__(self, rollout: Rollout, decoders: Decoders, capacity: int, metrics: Metrics) -> None:
        self.capacity = capacity  # how many films it works on at once
        self._rollout, self._decoders, self._metrics = rollout, decoders, metrics
        self._threads, self._hashers = ThreadPoolExecutor(capacity), ThreadPoolExecutor(capacity)
        self._shadow = Shadow(metrics)
        self._films = 0

    async def screen(self, job: Job) -> tuple[Result, Release]:
        """The result for the job's request, and the release that gave it."""
        self._films += 1
        try:
            work = self._threads.submit(contextvars.copy_context().run, self._screen, job, time.perf_counter())
            return await asyncio.wrap_future(work)
        finally:
            self._films -= 1

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._hashers.shutdown(cancel_futures=True)
        self._shadow.close()

    def _screen(self, job: Job, queued: float) -> tuple[Result, Release]:
        request = job.wanted()
        self._metrics.stages.labels("queue").observe(time.perf_counter() - queued)
        routing = self._rollout.routing
        chosen = routing.live
        digest = self._hash(request.image)

        def choose(study_uid: str) -> Pipeline:
            nonlocal chosen
            if "canary" in routing.pipelines:
                chosen = routing.choose(study_uid or digest())
            return chosen

        result, image = screen(request, self._decoders, choose, routing.image_sizes, job)
        job.audit["image_sha256"] = digest()
        if image and (shadow := routing.pipelines.get("shadow")):
            self._shadow.offer(shadow, image, request, result, busy=self._films > self.capacity)
        return result, chosen.release

    def _hash(self, file: bytes | memoryview) -> Callable[[], str]:
        """A large file is hashed while it is decoded. For a small one, waking a thread costs more than it saves."""

        def digest() -> str:
            return hashlib.sha256(file).hexdigest()

        if len(file) > 2**20:
            return self._hashers.submit(digest).result
        return cache(digest)
