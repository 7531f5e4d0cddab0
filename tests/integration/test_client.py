"""The two Python clients. Each test runs against both."""

import asyncio
import io
import pickle
import threading
from contextlib import ExitStack

import grpc
import pydicom
import pytest

from lungate.client import AsyncClient, Client, GatewayError, PictureKind, Request
from lungate.limits import MAX_MESSAGE
from lungate.results.reasons import Reason
from tests.kit import forms
from tests.kit.links import Link
from tests.kit.processes import until


class Awaited:
    """An `AsyncClient` behind the methods of `Client`."""

    def __init__(self, address):
        self._client, self._loop = AsyncClient(address), asyncio.Runner()

    def screen(self, *arguments, **options):
        return self._loop.run(self._client.screen(*arguments, **options))

    def describe(self):
        return self._loop.run(self._client.describe())

    def screen_many(self, *arguments, **options):
        results = self._client.screen_many(*arguments, **options)

        async def following():
            return await anext(results, None)

        return iter(lambda: self._loop.run(following()), None)

    def close(self):
        self._loop.run(self._client.close())
        self._loop.close()


@pytest.fixture(params=[Client, Awaited])
def connect(request):
    with ExitStack() as stack:

        def connect(address):
            client = request.param(address)
            stack.callback(client.close)
            return client

        yield connect


@pytest.fixture
def either(connect, gateway):
    return connect(gateway.address)


def test_a_film_is_a_path_bytes_a_dataset_or_an_array(either, screen, film, tmp_path):
    (tmp_path / "film.dcm").write_bytes(film)
    files = [tmp_path / "film.dcm", str(tmp_path / "film.dcm"), bytearray(film), pydicom.dcmread(io.BytesIO(film))]
    expected = screen(film)
    assert [either.screen(file) for file in files] == list(either.screen_many(files)) == [expected] * len(files)
    assert either.screen(forms.sample()).scores
    assert either.describe().name == expected.release


def test_an_age_and_pictures_may_be_given(either, screen, film):
    assert either.screen(film, age=54, pictures=["mask"]) == screen(film, age=54, pictures=(PictureKind.MASK,))
    (result,) = either.screen_many([film], pictures=["mask"])
    assert result.pictures.keys() == {PictureKind.MASK}


def test_a_file_that_cannot_be_sent_or_read_is_a_result(either, film, tmp_path):
    files = [tmp_path / "missing.dcm", Request(bytes(MAX_MESSAGE), id="large"), Request(film[:3000], id="cut"), film]
    expected = [("", Reason.UNREADABLE_FILE), ("large", Reason.TOO_LARGE), ("cut", Reason.TRUNCATED), ("", None)]
    for results in (map(either.screen, files), either.screen_many(files)):
        assert [(result.id, result.reason_code) for result in results] == expected


def test_a_wrong_type_is_the_callers_error(either, film):
    for wrong in ({"film": 7}, {"film": None}, {"film": film, "age": "54"}, {"film": Request(film, id=7)}):
        with pytest.raises(TypeError):
            either.screen(**wrong)
    for wrong in (film, "film.dcm", 7):
        with pytest.raises(TypeError):
            either.screen_many(wrong)
    results = either.screen_many([film, 7, film])
    assert next(results).scores
    with pytest.raises(TypeError, match="not int"):
        next(results)


def test_an_error_in_the_callers_iterable_reaches_the_caller(either, film):
    def films():
        yield film
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        list(either.screen_many(films()))


def test_a_silent_gateway_passes_the_deadline(connect, gateway, film):
    with Link(gateway.port) as link:
        client = connect(link.address)
        client.describe()
        link.freeze()
        for call in (lambda: client.screen(film, timeout=0.2), lambda: list(client.screen_many([film], timeout=0.2))):
            with pytest.raises(GatewayError) as error:
                call()
            assert (error.value.code, error.value.retryable) == (grpc.StatusCode.DEADLINE_EXCEEDED, True)


def test_keepalive_finds_a_lost_connection(connect, gateway, film, monkeypatch):
    monkeypatch.setattr("lungate.channels.KEEPALIVE_SECONDS", 0.5)
    with Link(gateway.port) as link:
        client = connect(link.address)
        link.freeze(on=b"DICM")
        with pytest.raises(GatewayError) as error:
            client.screen(film, timeout=20)
    assert (error.value.code, error.value.retryable) == (grpc.StatusCode.UNAVAILABLE, True)


def test_the_wait_for_the_callers_next_film_does_not_count(client):
    def films():
        yield b""
        threading.Event().wait(2.5)  # longer than the timeout
        yield b""

    assert len(list(client.screen_many(films(), timeout=2))) == 2


def test_a_message_over_the_limit_is_not_worth_a_retry(client):
    with pytest.raises(GatewayError) as error:
        client.screen(Request(b"", id="x" * MAX_MESSAGE))
    copy = pickle.loads(pickle.dumps(error.value))  # as from a worker process
    assert (copy.code, copy.retryable) == (grpc.StatusCode.RESOURCE_EXHAUSTED, False)


def test_films_may_come_from_an_asynchronous_iterable_which_ends_with_the_stream(gateway, film):
    async def main():
        ended = asyncio.Event()

        async def films():
            try:
                yield film
                await asyncio.Event().wait()
            finally:
                ended.set()

        async def finite():
            yield film
            yield b"junk"

        async with AsyncClient(gateway.address) as client, asyncio.timeout(30):
            assert [result.outcome async for result in client.screen_many(finite())] == ["screened", "error"]
            results = client.screen_many(films())
            assert (await anext(results)).scores
            await results.aclose()
            await ended.wait()

    asyncio.run(main())


def test_cancelling_a_task_cancels_its_call(gateway):
    async def main(link):
        async with AsyncClient(link.address) as client:
            task = asyncio.create_task(client.screen(bytes(30_000_000)))
            await asyncio.to_thread(until, lambda: gateway.metric("lungate_queue_requests") == 1)
            task.cancel()
            await asyncio.to_thread(until, lambda: gateway.metric("lungate_queue_requests") == 0, 20)

    with Link(gateway.port, rate=1_000_000) as link:
        asyncio.run(main(link))
