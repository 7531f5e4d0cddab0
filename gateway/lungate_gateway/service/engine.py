"""The way of an admitted film: to a decoder process, into a batch, and to a worker process.

Every film passes through this process and its one GIL, so nothing here looks at a pixel.
"""

import asyncio
import hashlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from lungate.errors import without_traceback
from lungate.imaging.decoder import Reply
from lungate.imaging.image import DETAIL
from lungate.inference.batches import MAX_BATCH
from lungate.pipeline.screening import decode_options, needs_detail
from lungate.releases.manifest import Release
from lungate.results.film import Request, Result
from lungate.results.reasons import Refusal
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.service.batching import Batcher
from lungate_gateway.service.decoding import LARGE_FILE, Decoding
from lungate_gateway.service.job import Job
from lungate_gateway.service.rollout import Routing
from lungate_gateway.service.shadow import Shadow
from lungate_gateway.service.worker import Decoded
from lungate_gateway.service.workers import LoadedRelease, Workers


class Engine:
    def __init__(self, routing: Callable[[], Routing], decoders: Decoding, workers: Workers, metrics: Metrics) -> None:
        self._routing, self._decoders, self._workers = routing, decoders, workers
        self._hashers = ThreadPoolExecutor(decoders.count)
        self._batcher = Batcher(workers, metrics)
        self._shadow = Shadow(workers, metrics)
        self._films = 0

    @property
    def capacity(self) -> int:
        """How many films keep it busy: one in each process and one behind it, and for a GPU two batches more."""
        live = self._routing().loaded.get("live")
        batches = 2 * MAX_BATCH if live and self._workers.wants_batches(live) else 0
        return 2 * (self._decoders.count + self._workers.count) + batches

    async def screen(self, job: Job, request: Request) -> tuple[Result, Release]:
        """The result, and the release that gave it. Cancelling this drops the film, unless a process has it already."""
        routing = self._routing()
        chosen, hashing = routing.live, None
        if len(request.image) >= LARGE_FILE:  # it is hashed meanwhile. A small one is hashed by its decoder
            hashing = asyncio.get_running_loop().run_in_executor(self._hashers, _sha256, request.image)
        self._films += 1
        try:
            with self._batcher.expecting():
                image, study_uid, sha256 = await self._decode(job, request, routing.image_sizes)
                if not (sha256 or hashing):  # no decoder lived to do it
                    sha256 = _sha256(request.image)
                if "canary" in routing.loaded:
                    chosen = routing.choose(study_uid or (await hashing if hashing else sha256))
            result = await self._examine(job, chosen, image, request)
            if needs_detail(result.notices):
                image = (await self._decode(job, request, [*routing.image_sizes, DETAIL])).image
                result = await self._examine(job, chosen, image, request)
            job.audit["image_sha256"] = await hashing if hashing else sha256
            if (shadow := routing.loaded.get("shadow")) and not isinstance(image, Refusal):
                busy = self._films > 2 * self._workers.count
                film = Decoded(image, replace(request, image=b"", pictures=()), {})
                self._shadow.offer(shadow, film, result, job.audit, busy=busy)
        finally:
            self._films -= 1
            if hashing:
                hashing.cancel()
        return result, chosen.release

    def close(self) -> None:
        self._batcher.close()
        self._shadow.close()
        self._hashers.shutdown(wait=False, cancel_futures=True)

    async def _decode(self, job: Job, request: Request, sizes: Sequence[tuple[int, int]]) -> Reply:
        try:
            options = decode_options(request, sizes)
        except Refusal as refusal:
            return Reply(without_traceback(refusal))
        queued = time.monotonic()
        reply, started, ended = await self._decoders.decode(request.image, options)
        job.record_stages([("queue", queued, started), ("decode", started, ended)])
        return reply

    async def _examine(self, job: Job, chosen: LoadedRelease, image: bytes | Refusal, request: Request) -> Result:
        if isinstance(image, Refusal):
            return Result.refused(image, chosen.release.name, request.id)
        film = Decoded(image, replace(request, image=b""), job.headers())
        queued = time.monotonic()
        result, stages, _ = await self._batcher.examine(chosen, film)
        if stages:
            job.record_stages([("batch", queued, stages[0][1]), *stages])
        if isinstance(result, Exception):
            raise without_traceback(result)
        return result


def _sha256(file: bytes | memoryview) -> str:
    return hashlib.sha256(file).hexdigest()
