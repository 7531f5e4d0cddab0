"""The one handler behind every transport. It admits a call, takes its films, and has them screened."""

import asyncio
import itertools
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from lungate.errors import Abandoned
from lungate.releases.manifest import Release
from lungate.results.film import Request, Result
from lungate.results.reasons import Reason, Refusal
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.observability.tracing import Tracing
from lungate_gateway.service.admission import Slot, Slots
from lungate_gateway.service.callers import Caller
from lungate_gateway.service.engine import Engine
from lungate_gateway.service.errors import Overloaded
from lungate_gateway.service.job import Job
from lungate_gateway.service.memory import Memory
from lungate_gateway.service.rollout import Rollout

STALLED_SECONDS = 5  # a stream that has been idle for longer gives way to a new one


@dataclass(frozen=True)
class Limits:
    requests: int
    streams: int
    bytes: int
    upload_seconds: float


@dataclass(frozen=True)
class Call:
    caller: Caller
    headers: Mapping[str, Any]
    request_id: str = field(default_factory=lambda: secrets.token_hex(16))


@dataclass(frozen=True)
class BadRequest:
    """A message that the transport could not make into a request."""

    reason: str
    id: str = ""


Receive = Callable[[], Awaitable[Request | BadRequest | None]]  # reads the next message, or gives None at the end
Send = Callable[[Result], Awaitable[None]]


class Handler:
    def __init__(self, rollout: Rollout, engine: Engine, limits: Limits, metrics: Metrics, tracing: Tracing) -> None:
        self._rollout, self._engine, self._metrics, self._tracing = rollout, engine, metrics, tracing
        self._requests = Slots(limits.requests, "films")
        self._streams = Slots(limits.streams, "streams", min(STALLED_SECONDS, limits.upload_seconds))
        self._memory = Memory(limits.bytes, limits.upload_seconds)
        self._films = 0
        metrics.queue_requests.set_function(lambda: self._films)
        metrics.queue_bytes.set_function(lambda: self._memory.used)

    def live_release(self) -> Release:
        return self._rollout.routing.live.release

    def releases(self) -> dict[str, Release]:
        """All that serve now, by name."""
        return {release.name: release for release in self._rollout.routing.releases.values()}

    async def screen(self, call: Call, receive: Receive) -> Result:
        """One film. It is read only when there is room for it."""
        with self._job(call, call.request_id) as job:
            async with self._requests.take(call.caller) as slot:
                reservation = await self._memory.reserve(call.caller)
                try:
                    async with self._memory.uploading(reservation):
                        request = await receive()
                    if request is None:
                        raise Abandoned("no request arrived")
                    self._memory.arrived(reservation, _size(request))
                    return await self._answer(slot, job, request)
                finally:
                    self._memory.release(reservation)

    async def screen_stream(self, call: Call, receive: Receive, send: Send) -> None:
        """Many films, answered in order. It reads just enough ahead to keep the engine busy."""
        try:
            async with self._streams.take(call.caller) as slot:
                await self._stream(call, slot, receive, send)
        except Overloaded:
            with self._job(call, call.request_id):  # so that the refusal is counted and logged
                raise

    async def _stream(self, call: Call, slot: Slot, receive: Receive, send: Send) -> None:
        answers: asyncio.Queue[asyncio.Task[Result] | None] = asyncio.Queue(self._engine.capacity)

        async def answer(request: Request | BadRequest, number: int) -> Result:
            with self._job(call, f"{call.request_id}-{number}") as job:
                return await self._answer(slot, job, request)

        async def start_next(number: int) -> asyncio.Task[Result] | None:
            # Read before room is reserved: a stream may have nothing to send for a long time.
            if (request := await receive()) is None:
                return None
            with slot.busy():
                reservation = await self._memory.reserve(call.caller)
            self._memory.arrived(reservation, _size(request))
            task = tasks.create_task(answer(request, number))
            task.add_done_callback(lambda _: self._memory.release(reservation))
            return task

        async def read() -> None:
            numbers = itertools.count(1)
            while task := await start_next(next(numbers)):
                await answers.put(task)
            await answers.put(None)

        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(read())
                while task := await answers.get():
                    await send(await task)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _answer(self, slot: Slot, job: Job, request: Request | BadRequest) -> Result:
        if isinstance(request, BadRequest):
            release = self.live_release()
            result = Result.refused(Refusal(Reason.BAD_REQUEST, request.reason), release.name, request.id)
        else:
            with slot.busy():
                result, release = await self._engine.screen(job, request)
        job.answered(result, release)
        return result

    @contextmanager
    def _job(self, call: Call, request_id: str) -> Iterator[Job]:
        self._films += 1
        try:
            with Job(request_id, call.caller.name, self._metrics, self._tracing).recorded(call.headers) as job:
                yield job
        finally:
            self._films -= 1


def _size(request: Request | BadRequest) -> int:
    return len(request.image) if isinstance(request, Request) else 0
