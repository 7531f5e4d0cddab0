"""The client for asyncio.

It awaits the calls of gRPC's threaded channel, so that it shares all its logic with `Client`, and belongs to no one
event loop. Files are read and encoded off the loop.
"""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, Self

from lungate.arguments import Pictures, check_many, notebook_pictures, prepare
from lungate.client.base import (
    DESCRIBE_SECONDS,
    SCREEN_SECONDS,
    BaseClient,
    Film,
    PreviousFilm,
    check_timeout,
    prepare_study,
)
from lungate.results.film import Result
from lungate.results.study import StudyResult
from lungate.v1 import screening_pb2 as pb


class AsyncClient(BaseClient):
    """`Client`, with methods to await. Cancelling a task cancels its call."""

    async def screen(
        self, film: Film, *, age: float | None = None, pictures: Pictures | None = None, timeout: float = SCREEN_SECONDS
    ) -> Result:
        request = await asyncio.to_thread(prepare, film, age, notebook_pictures(film, pictures))
        if isinstance(request, Result):
            return request
        call = self._screen.future(request, timeout, self._metadata)
        await _ended(call)
        return self._result(call.result, request.id)

    def screen_many(
        self,
        films: Iterable[Film] | AsyncIterable[Film],
        *,
        pictures: Pictures | None = None,
        timeout: float = SCREEN_SECONDS,
    ) -> AsyncIterator[Result]:
        """For `async for`. The films may come from an asynchronous iterable too."""
        check_many(films)
        check_timeout(timeout)
        return self._results(aiter(films) if isinstance(films, AsyncIterable) else iter(films), pictures, timeout)

    async def _results(
        self, films: Iterator[Film] | AsyncIterator[Film], pictures: Pictures | None, timeout: float
    ) -> AsyncIterator[Result]:
        loop = asyncio.get_running_loop()
        if isinstance(films, AsyncIterator):
            films = _FromLoop(films, loop)
        # A thread of its own, since a long stream would keep one of the loop's few.
        thread = ThreadPoolExecutor(1)
        try:
            with closing(self._stream(films, pictures, timeout)) as stream:
                while result := await loop.run_in_executor(thread, stream.next):
                    yield result
        finally:
            thread.shutdown(wait=False)
            if isinstance(films, _FromLoop):
                films.close()

    async def screen_study(
        self,
        films: Iterable[Film],
        *,
        previous: PreviousFilm = None,
        age: float | None = None,
        pictures: Pictures | None = None,
        timeout: float = SCREEN_SECONDS,
    ) -> StudyResult:
        study = await asyncio.to_thread(prepare_study, films, previous, age, pictures)
        call = self._stub.ScreenStudy.future(study.messages(), timeout, self._metadata)
        await _ended(call)
        return self._study_result(study, call.result)

    async def describe(self, *, timeout: float = DESCRIBE_SECONDS) -> pb.DescribeReleaseResponse:
        call = self._stub.DescribeRelease.future(pb.DescribeReleaseRequest(), timeout, self._metadata)
        await _ended(call)
        return self._description(call.result)

    async def close(self) -> None:
        await asyncio.to_thread(self._channel.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _ended(call: Any) -> None:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(ended.set)

    call.add_done_callback(wake)
    try:
        await ended.wait()
    finally:
        call.cancel()


class _FromLoop(Iterator[Film]):
    """An asynchronous iterator, for another thread to read."""

    def __init__(self, films: AsyncIterator[Film], loop: asyncio.AbstractEventLoop) -> None:
        self._films, self._loop = films, loop
        self._reading: asyncio.Task[Any] | None = None
        self._closed = False

    def __next__(self) -> Film:
        try:
            return asyncio.run_coroutine_threadsafe(self._read(), self._loop).result()
        except StopAsyncIteration:
            raise StopIteration from None

    async def _read(self) -> Film:
        if self._closed:
            raise StopAsyncIteration
        self._reading = asyncio.current_task()
        return await anext(self._films)

    def close(self) -> None:
        """On the loop."""
        self._closed = True
        if self._reading:
            self._reading.cancel()
