"""The gateway's decoder processes, driven from its event loop.

`imaging.pool` does the same for threads. A thread for each film would cost more than all else that the gateway's own
process does, since it must take the GIL in turn at every step.
"""

import asyncio
import time
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from lungate.errors import without_traceback
from lungate.imaging.decoder import Decoder, DecoderLost, Reply, stall_seconds, stood_still

LARGE_FILE = 2**20  # from this size, copying or hashing a file takes longer than waking a thread for it
_START_SECONDS = 120


class Timed(NamedTuple):
    reply: Reply  # with the checksum of a file that is not large
    started: float  # by `time.monotonic`
    ended: float


@dataclass
class _Pending:
    file: bytes | memoryview
    options: dict[str, Any]
    answer: asyncio.Future[Timed]


class Decoding:
    def __init__(self, count: int) -> None:
        self.count = count
        self._decoders = [Decoder() for _ in range(count)]
        self._queue: asyncio.Queue[_Pending] = asyncio.Queue()
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        """Raises `BackendError` if a decoder cannot start."""
        for index, decoder in enumerate(self._decoders):
            await _wait_ready(decoder)
            self._tasks.append(asyncio.create_task(self._serve(index)))

    async def decode(self, file: bytes | memoryview, options: dict[str, Any]) -> Timed:
        """The options are those of `imaging.decode.decode`. A `BackendError` is not the file's fault."""
        pending = _Pending(file, options, asyncio.get_running_loop().create_future())
        self._queue.put_nowait(pending)
        try:
            return await pending.answer
        finally:
            pending.file = b""  # if its caller has gone, it may stay in the queue for a while

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        for decoder in self._decoders:
            decoder.kill()

    async def _serve(self, index: int) -> None:
        """One decoder's films. A caller that gives up never interrupts this, so no reply goes to the wrong film."""
        while True:
            await self._decode_on(index, await self._queue.get())

    async def _decode_on(self, index: int, pending: _Pending) -> None:
        if pending.answer.done():
            return
        file, started = pending.file, time.monotonic()
        try:
            try:
                reply = await self._attempt(index, file, pending.options)
            except DecoderLost:
                reply = await self._attempt(index, file, pending.options)
        except Exception as error:
            if not pending.answer.done():
                pending.answer.set_exception(without_traceback(error))
        else:
            if not pending.answer.done():
                pending.answer.set_result(Timed(reply, started, time.monotonic()))

    async def _attempt(self, index: int, file: bytes | memoryview, options: dict[str, Any]) -> Reply:
        decoder, is_large = self._living(index), len(file) >= LARGE_FILE
        try:
            await _wait_ready(decoder)
            if is_large:
                await asyncio.to_thread(decoder.put, file)
            else:
                decoder.put(file)
            decoder.start(len(file), options, sha256=not is_large)
            await _readable(decoder, stall_seconds(len(file)))
            reply = decoder.finish()
        except Exception:
            decoder.kill()
            raise
        if decoder.process.returncode is not None:
            self._living(index)  # so that the replacement starts before it is needed
        return reply

    def _living(self, index: int) -> Decoder:
        if self._decoders[index].process.poll() is not None:
            dead, self._decoders[index] = self._decoders[index], Decoder()
            dead.close()
        return self._decoders[index]


async def _wait_ready(decoder: Decoder) -> None:
    if not decoder.ready:
        await _readable(decoder, _START_SECONDS)
        decoder.wait_ready()


async def _readable(decoder: Decoder, seconds: float) -> None:
    loop, handle = asyncio.get_running_loop(), decoder.channel.fileno()
    in_time: asyncio.Future[bool] = loop.create_future()

    def end(outcome: bool) -> None:
        if not in_time.done():
            in_time.set_result(outcome)

    loop.add_reader(handle, end, True)
    timer = loop.call_later(seconds, end, False)
    try:
        if not await in_time:
            raise stood_still()
    finally:
        timer.cancel()
        loop.remove_reader(handle)
