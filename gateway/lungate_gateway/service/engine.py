"""The way of an admitted film: to a decoder process, into a batch, and to a worker process.

Every film passes through this process and its one GIL, so nothing here looks at a pixel.
"""

import asyncio
import hashlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from lungate.imaging.image import GreyImage
from lungate.imaging.pool import Decoders
from lungate.inference.batches import MAX_BATCH
from lungate.pipeline.screening import decode_request
from lungate.releases.manifest import Release
from lungate.results.film import Result
from lungate.results.reasons import Refusal
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.service.batching import Batcher
from lungate_gateway.service.job import Job
from lungate_gateway.service.rollout import Routing
from lungate_gateway.service.shadow import Shadow
from lungate_gateway.service.worker import Decoded
from lungate_gateway.service.workers import LoadedRelease, Workers

_SMALL_FILE = 2**17  # hashing one takes less time than waking a thread


class Engine:
    def __init__(self, routing: Callable[[], Routing], decoders: Decoders, workers: Workers, metrics: Metrics) -> None:
        self._routing, self._decoders, self._workers = routing, decoders, workers
        self._decoding, self._hashing = ThreadPoolExecutor(decoders.count), ThreadPoolExecutor(decoders.count)
        self._batcher = Batcher(workers, metrics)
        self._shadow = Shadow(workers, metrics)
        self._films = 0

    @property
    def capacity(self) -> int:
        """How many films keep it busy: one in each process and one behind it, and for a GPU two batches more."""
        live = self._routing().loaded.get("live")
        batches = 2 * MAX_BATCH if live and self._workers.wants_batches(live) else 0
        return 2 * (self._decoders.count + self._workers.count) + batches

    async def screen(self, job: Job) -> tuple[Result, Release]:
        """The result for the job's request, and the release that gave it."""
        digest = self._hash(job.wanted().image)
        self._films += 1
        try:
            result, chosen = await self._screen(job, digest)
            job.audit["image_sha256"] = await _result_of(digest)
        finally:
            self._films -= 1
            digest.cancel()
        return result, chosen.release

    def close(self) -> None:
        self._batcher.close()
        self._shadow.close()
        for threads in (self._decoding, self._hashing):
            threads.shutdown(wait=False, cancel_futures=True)

    async def _screen(self, job: Job, digest: Future[str]) -> tuple[Result, LoadedRelease]:
        routing = self._routing()
        chosen = routing.live
        request = replace(job.wanted(), image=b"")
        with self._batcher.expecting():
            image = await self._decode(job, routing.image_sizes)
            if "canary" in routing.loaded:
                study_uid = image.study_uid if isinstance(image, Refusal) else image.tags.study_uid
                chosen = routing.choose(study_uid or await _result_of(digest))
        if isinstance(image, Refusal):
            return Result.refused(image, chosen.release.name, request.id), chosen

        decoded_at = time.monotonic()
        result, stages, _ = await self._batcher.examine(chosen, Decoded(image, request, job.headers()))
        if stages:
            job.record_stages([("batch", decoded_at, stages[0][1]), *stages])
        if isinstance(result, Exception):
            raise type(result)(*result.args)  # a new one: `result` in its own traceback would keep the file alive
        if shadow := routing.loaded.get("shadow"):
            self._shadow.offer(shadow, image, request, result, busy=self._films > 2 * self._workers.count)
        return result, chosen

    async def _decode(self, job: Job, sizes: Sequence[tuple[int, int]]) -> GreyImage | Refusal:
        def decode() -> tuple[float, GreyImage | Refusal, float]:
            started = time.monotonic()
            try:
                return started, decode_request(job.wanted(), self._decoders, sizes), time.monotonic()
            except Refusal as refusal:
                return started, Refusal(*refusal.args), time.monotonic()  # without the traceback, which holds the file

        queued = time.monotonic()
        started, image, ended = await asyncio.get_running_loop().run_in_executor(self._decoding, decode)
        job.record_stages([("queue", queued, started), ("decode", started, ended)])
        return image

    def _hash(self, file: bytes | memoryview) -> Future[str]:
        """A large file is hashed while it is decoded and examined."""

        def hexdigest() -> str:
            return hashlib.sha256(file).hexdigest()

        if len(file) > _SMALL_FILE:
            return self._hashing.submit(hexdigest)
        digest: Future[str] = Future()
        digest.set_result(hexdigest())
        return digest


async def _result_of(digest: Future[str]) -> str:
    return digest.result() if digest.done() else await asyncio.wrap_future(digest)
