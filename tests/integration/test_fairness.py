"""Slow and stalled callers beside others. Uploads may take ten minutes here, so no test passes by a time-out."""

import threading
from contextlib import ExitStack

import grpc
import pytest

from lungate.channels import MESSAGE_SIZES
from lungate.client import Client, GatewayError
from lungate.v1 import screening_pb2 as pb
from tests.kit import forms
from tests.kit.links import Link
from tests.kit.processes import Service, until

SCREEN, STREAM = "/lungate.v1.ScreeningService/Screen", "/lungate.v1.ScreeningService/ScreenStream"
MAX_REQUESTS = 16


@pytest.fixture(scope="module")
def service():
    with Service("serve", "--workers", 1, "--upload-seconds", 600, "--max-requests", MAX_REQUESTS) as service:
        yield service


@pytest.fixture
def other(service):
    with Client(service.address) as client:
        yield client
    until(lambda: service.metric("lungate_queue_requests") == service.metric("lungate_queue_bytes") == 0)


@pytest.fixture
def connect(other):
    """Opens a connection of its own each time."""
    with ExitStack() as stack:
        options = [*MESSAGE_SIZES, ("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
        yield lambda address: stack.enter_context(grpc.insecure_channel(address, options))


@pytest.fixture
def stall():
    """Gives some messages, and then nothing until the test ends."""
    ended = threading.Event()

    def messages(*first):
        yield from first
        ended.wait()

    yield messages
    ended.set()


@pytest.mark.parametrize("connections", [1, 4, 12])
def test_a_caller_on_a_slow_link_starves_nobody(service, other, connect, film, connections):
    large = pb.ScreenRequest(image=bytes(30_000_000)).SerializeToString()
    with Link(service.port, rate=600_000) as link:
        channels = [connect(link.address) for _ in range(connections)]
        # Each call's headers go ahead of the files, which would hold them up on the link.
        all_open = threading.Event()

        def upload():
            all_open.wait(30)
            yield large

        calls = [channels[number % connections].stream_unary(SCREEN).future(upload()) for number in range(12)]
        until(lambda: service.metric("lungate_queue_requests") + sum(call.done() for call in calls) >= 12)
        all_open.set()
        assert service.metric("lungate_queue_bytes") <= 256 * 2**20
        assert other.screen(film, timeout=20).scores
        assert [result.outcome for result in other.screen_many([film] * 2)] == ["screened"] * 2
        ended = [call for call in calls if call.done()]
        if connections < 8:
            assert not ended
        else:
            assert len(ended) <= 8, "the oldest uploads must get their time"
            assert {call.code() for call in ended} == {grpc.StatusCode.RESOURCE_EXHAUSTED}


def test_a_caller_that_fills_the_queue_gives_way(service, other, connect, stall, film):
    screen = connect(service.address).stream_unary(SCREEN)
    calls = [screen.future(stall()) for _ in range(MAX_REQUESTS)]
    until(lambda: service.metric("lungate_queue_requests") == MAX_REQUESTS)
    assert screen.future(stall()).code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    assert other.screen(film, timeout=20).scores
    (ended,) = until(lambda: [call for call in calls if call.done()])
    assert ended.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


def screens_in_a_stream(client, film):
    try:
        return [result.outcome for result in client.screen_many([film])] == ["screened"]
    except GatewayError as error:
        assert error.code is grpc.StatusCode.RESOURCE_EXHAUSTED
        return False


def test_one_callers_idle_streams_give_way_at_once(service, other, connect, stall, film):
    stream = connect(service.address).stream_stream(STREAM)
    calls = [stream(stall(b"")) for _ in range(8)]
    for call in calls:
        next(call)
    assert screens_in_a_stream(other, film)
    (ended,) = until(lambda: [call for call in calls if call.done()])
    assert ended.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize("fault", ["sends nothing", "reads nothing"])
def test_a_stalled_stream_gives_way(connect, stall, film, fault):
    messages = [b""]
    if fault == "reads nothing":  # the answers echo the id, and soon fill the connection's window
        request = pb.ScreenRequest(image=forms.png(forms.sample((8, 8))), id="x" * 2**20)
        messages = [pb.ScreenStreamRequest(film=request).SerializeToString()] * 40
    with (
        Service("serve", "--workers", 1, "--max-streams", 1, "--upload-seconds", 1) as service,
        Client(service.address) as client,
    ):
        stalled = connect(service.address).stream_stream(STREAM)(stall(*messages))
        next(stalled)
        assert until(lambda: screens_in_a_stream(client, film))
        with pytest.raises(grpc.RpcError) as error:
            list(stalled)
        assert error.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
