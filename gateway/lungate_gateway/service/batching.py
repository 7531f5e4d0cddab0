"""Gathering decoded films into batches for the workers.

On processors a batch gains little, so films go as soon as a worker is free, shared evenly between the workers. A GPU
runs 16 films in hardly more time than one. So there a small batch waits, though not for long, while other films are
being decoded or examined. A film that is alone in the gateway never waits.
"""

import asyncio
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from lungate.inference.batches import MAX_BATCH
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.service.worker import Decoded, Examined
from lungate_gateway.service.workers import LoadedRelease, Workers

ENOUGH_FILMS = 16  # a batch of this size waits for no more
MAX_WAIT_SECONDS = 0.04


@dataclass(frozen=True, eq=False)
class _Waiting:
    loaded: LoadedRelease
    film: Decoded
    since: float
    answer: asyncio.Future[Examined]


class Batcher:
    """It belongs to one event loop."""

    def __init__(self, workers: Workers, metrics: Metrics) -> None:
        self._workers, self._metrics = workers, metrics
        self._threads = ThreadPoolExecutor(workers.count)
        self._waiting: list[_Waiting] = []  # the oldest first
        self._expected = 0
        self._running: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Around the decoding of a film, which a batch may wait for."""
        self._expected += 1
        try:
            yield
        finally:
            self._expected -= 1
            if not self._expected and self._waiting:
                asyncio.get_running_loop().call_soon(self._dispatch)  # by then it has joined them, if it ever will

    async def examine(self, loaded: LoadedRelease, film: Decoded) -> Examined:
        waiting = _Waiting(loaded, film, time.monotonic(), asyncio.get_running_loop().create_future())
        self._waiting.append(waiting)
        self._dispatch()
        try:
            return await waiting.answer
        except asyncio.CancelledError:
            if waiting in self._waiting:
                self._waiting.remove(waiting)
            raise

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _dispatch(self) -> None:
        while self._waiting and len(self._running) < self._workers.count and (batch := self._next_batch()):
            self._waiting = [waiting for waiting in self._waiting if waiting not in batch]
            task = asyncio.create_task(self._run(batch))
            self._running.add(task)
            task.add_done_callback(self._ended)

    def _next_batch(self) -> list[_Waiting]:
        """Of the oldest film's release. It is empty if they should wait."""
        oldest = self._waiting[0]
        films = [waiting for waiting in self._waiting if waiting.loaded is oldest.loaded]
        # One worker crops and scores a whole batch, so with more than its share it would leave the others idle.
        share = min(MAX_BATCH, math.ceil(len(films) / self._workers.count))
        if not self._workers.wants_batches(oldest.loaded):
            return films[:share]
        seconds_left = oldest.since + MAX_WAIT_SECONDS - time.monotonic()
        if (self._expected or self._running) and len(self._waiting) < ENOUGH_FILMS and seconds_left > 0:
            if self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(seconds_left, self._time_is_up)
            return []
        return films[: max(share, ENOUGH_FILMS)]

    def _time_is_up(self) -> None:
        self._timer = None
        self._dispatch()

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._running.remove(task)
        self._dispatch()

    async def _run(self, batch: list[_Waiting]) -> None:
        started = time.monotonic()
        arguments = batch[0].loaded, [waiting.film for waiting in batch]
        try:
            answers = await asyncio.get_running_loop().run_in_executor(self._threads, self._workers.examine, *arguments)
        except Exception as error:
            answers = [Examined(error.with_traceback(None))] * len(batch)
        self._metrics.examined(len(batch), time.monotonic() - started, sum(each.network_seconds for each in answers))
        for waiting, answer in zip(batch, answers, strict=True):
            if not waiting.answer.done():  # else its caller has gone
                waiting.answer.set_result(answer)
