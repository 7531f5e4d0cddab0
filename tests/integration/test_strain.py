"""Too many callers, impatient callers, and a gateway told to stop."""

import threading

import grpc
import pytest

from lungate.channels import open_channel
from lungate.client import Client, GatewayError
from tests.kit import forms
from tests.kit.load import Load
from tests.kit.processes import DECODER, Service, until


@pytest.fixture
def small():
    with Service("serve", "--workers", 1, "--max-requests", 4) as service, Client(service.address) as client:
        yield service, client


def hold_decoder(service):
    """Stop the one decoder, so that films pile up. Returns what lets it go."""
    (decoder,) = service.children(DECODER)
    decoder.suspend()
    return decoder.resume


def test_a_full_queue_refuses_at_once_and_recovers(small, film):
    service, client = small
    release = hold_decoder(service)
    with Load(client.screen, [film], 4, most=4) as load:
        until(lambda: service.metric("lungate_queue_requests") == 4)
        with pytest.raises(GatewayError) as error:
            client.screen(film, timeout=5)
        release()
    assert (error.value.code, error.value.retryable) == (grpc.StatusCode.RESOURCE_EXHAUSTED, True)
    # Clients take any status with `lungate-reason` for an unreadable film.
    trailers = dict(error.value.__cause__.trailing_metadata())
    assert trailers == {"lungate-error": "overloaded", "lungate-request-id": error.value.request_id}
    refused = [line["request_id"] for line in service.lines("audit") if line["outcome"] == "overloaded"]
    assert refused == [error.value.request_id]
    assert not load.failures
    assert client.screen(film).scores


def test_a_passed_deadline_stops_the_work(small, film):
    service, client = small
    release = hold_decoder(service)
    with Load(lambda film: client.screen(film, timeout=0.5), [film], 3, most=3) as load:
        load.wait()
    until(lambda: service.metric("lungate_requests_total", outcome="abandoned") == 3)
    release()
    assert client.screen(film).scores
    assert {error.code for error in load.failures} == {grpc.StatusCode.DEADLINE_EXCEEDED}
    assert service.metric("lungate_stage_seconds_count", stage="segment") == 1


def test_sigterm_drains(small, film):
    service, client = small
    release = hold_decoder(service)
    with Load(client.screen, [film], 4, most=4) as load:
        until(lambda: service.metric("lungate_queue_requests") == 4)
        service.process.terminate()
        until(lambda: service.lines("draining"))
        release()
    assert not load.failures
    assert service.process.wait(20) == 0


def test_an_upload_that_never_comes_loses_its_place():
    with Service("serve", "--upload-seconds", 0.3) as service, open_channel(service.address, None) as channel:
        done = threading.Event()
        with pytest.raises(grpc.RpcError, match="did not arrive"):
            channel.stream_unary("/lungate.v1.ScreeningService/Screen")(
                iter(lambda: done.wait(20) and b"", b""), timeout=20
            )
        done.set()
        assert service.metric("lungate_queue_bytes") == 0


def test_memory_is_bounded_under_many_large_films_and_does_not_grow():
    """The short form of benchmarks/strain.py. Buffered whole, these callers' files alone would be 720 MB."""
    large, tiny = forms.dicom(forms.sample((3000, 3000))), forms.png(forms.sample((128, 128)))
    with Service("serve", "--max-megabytes", 64, "--workers", 2) as service, Client(service.address) as client:
        idle, peak = service.megabytes(), 0
        with Load(client.screen, [large], 40, most=80) as load:
            while load.running:
                peak = max(peak, service.megabytes())
        assert not load.failures
        assert peak - idle < 500
        sizes = []
        for _ in range(2):
            with Load(client.screen, [tiny, large[:200_000], b"junk"], 4, most=450) as load:
                load.wait()
            sizes.append(service.megabytes())
        assert sizes[1] - sizes[0] < 15
