"""The gRPC contract."""

import base64
import hashlib
import json
from dataclasses import replace
from urllib.error import HTTPError

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given
from hypothesis import strategies as st

from lungate import wire
from lungate.channels import open_channel
from lungate.client import PictureKind, Request
from lungate.limits import MAX_BYTES, MAX_MESSAGE
from lungate.results.reasons import Outcome, Reason
from lungate.v1 import screening_pb2 as pb
from lungate.v1.screening_pb2_grpc import ScreeningServiceStub
from tests.kit import forms
from tests.kit.needs import needs_program
from tests.kit.processes import fetch, lungate, run, until


@pytest.fixture
def stub(gateway):
    with open_channel(gateway.address, None) as channel:
        yield ScreeningServiceStub(channel)


def test_the_answer_is_the_pipelines(client, screen, film):
    asks = {"id": "mine", "age": 50, "pictures": tuple(PictureKind)}
    assert client.screen(Request(film, **asks)) == screen(film, **asks)


def test_an_18_megabyte_film_passes(client):
    result = client.screen(forms.dicom(forms.sample((3000, 3000)), SOPInstanceUID="1.2.3", StudyInstanceUID="1.2.4"))
    assert (result.outcome, result.instance_uid, result.study_uid) == (Outcome.SCREENED, "1.2.3", "1.2.4")


def test_an_unreadable_file_is_an_invalid_argument(stub, film):
    with pytest.raises(grpc.RpcError) as error:
        stub.Screen(pb.ScreenRequest(image=film[:3000]))
    assert error.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert "cut short" in error.value.details()


@pytest.mark.parametrize("kind", [pb.PICTURE_KIND_UNSPECIFIED, 99])
def test_an_unknown_picture_kind_is_refused(stub, film, kind):
    request = pb.ScreenRequest(image=film, id="mine", pictures=[pb.PICTURE_KIND_MASK, kind])
    with pytest.raises(grpc.RpcError) as error:
        stub.Screen(request)
    assert error.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert dict(error.value.trailing_metadata())["lungate-reason"] == "REASON_BAD_REQUEST"
    requests = [pb.ScreenStreamRequest(film=each) for each in (request, pb.ScreenRequest(image=film))]
    refused, screened = (answer.result for answer in stub.ScreenStream(iter(requests)))
    assert (refused.id, refused.reason_code, screened.outcome) == ("mine", pb.REASON_BAD_REQUEST, pb.OUTCOME_SCREENED)


def test_an_oversize_file_does_not_look_like_a_full_queue(gateway):
    def failure(size):
        with grpc.insecure_channel(gateway.address) as channel, pytest.raises(grpc.RpcError) as error:
            channel.unary_unary(f"/{wire.SERVICE}/Screen", wire.request_to_bytes)(Request(bytes(size)), 60)
        trailers = dict(error.value.trailing_metadata())
        return error.value.code(), trailers.get("lungate-reason"), trailers.get("lungate-error")

    assert failure(MAX_BYTES + 1) == (grpc.StatusCode.INVALID_ARGUMENT, "REASON_TOO_LARGE", None)
    assert failure(MAX_MESSAGE + 1) == (grpc.StatusCode.RESOURCE_EXHAUSTED, None, None)


def test_the_request_id_finds_a_call_in_the_log(gateway, stub, film):
    _, single = stub.Screen.with_call(pb.ScreenRequest(image=film))
    stream = stub.ScreenStream(iter([pb.ScreenStreamRequest()] * 2))
    list(stream)
    one, many = (dict(call.trailing_metadata())["lungate-request-id"] for call in (single, stream))
    assert {one, f"{many}-1", f"{many}-2"} <= {line["request_id"] for line in gateway.lines("audit")}


def test_the_go_package_stays():
    """protos/buf.yaml leaves this one option to us."""
    assert pb.DESCRIPTOR.GetOptions().go_package == "lungate/v1;lungatev1"


def test_an_unscreened_film_has_no_scores_and_keeps_its_uids(stub):
    response = stub.Screen(
        pb.ScreenRequest(image=forms.dicom(forms.sample(), Modality="MR", StudyInstanceUID="1.9"), id="x")
    )
    assert (response.outcome, response.reason_code) == (pb.OUTCOME_NOT_SCREENED, pb.REASON_OTHER_MODALITY)
    assert (response.id, response.study_uid) == ("x", "1.9")
    assert not any(response.HasField(name) for name in ("covid_probability", "threshold", "anomaly_score"))


@pytest.mark.parametrize("age", [-1, 500, np.nan])
def test_an_impossible_age_is_an_error(client, film, age):
    assert client.screen(Request(film, age=age)).reason_code is Reason.BAD_REQUEST


def test_a_stream_answers_in_order_and_survives_bad_films(client, film):
    requests = [Request(film if number % 3 else b"junk", str(number)) for number in range(20)]
    results = list(client.screen_many(requests))
    assert [result.id for result in results] == [request.id for request in requests]
    assert [result.outcome for result in results] == ["screened" if number % 3 else "error" for number in range(20)]
    assert results[1] == client.screen(replace(requests[2], id="1"))


def test_a_dropped_stream_frees_what_it_held(gateway, stub, film):
    call = stub.ScreenStream(pb.ScreenStreamRequest(film=pb.ScreenRequest(image=film)) for _ in range(1000))
    next(call)
    call.cancel()
    assert until(lambda: gateway.metric("lungate_queue_bytes") == gateway.metric("lungate_queue_requests") == 0)


def test_describe(client, pipeline):
    described = client.describe()
    assert (described.name, described.threshold) == (
        pipeline.release.name,
        pipeline.release.calibrations["covid"].threshold,
    )
    assert [model.sha256 for model in described.models] == [model.sha256 for model in pipeline.release.models]


def test_health_and_probes(gateway):
    with open_channel(gateway.address, None) as channel:
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
    assert fetch(f"http://127.0.0.1:{gateway.metrics_port}/readyz") == b"ok\n"


@pytest.mark.parametrize("path", ["/ready", "/health", "/readyz/", "/"])
def test_a_mistyped_probe_fails(gateway, path):
    with pytest.raises(HTTPError, match="404"):
        fetch(f"http://127.0.0.1:{gateway.metrics_port}{path}")


@pytest.mark.parametrize("padding", [0, 2**21])
def test_each_film_is_counted_and_audited(gateway, client, film, padding):
    film += bytes(padding)  # small and large files are hashed in different places
    before = gateway.metric("lungate_requests_total", outcome="screened")
    result = client.screen(film)
    assert gateway.metric("lungate_requests_total", outcome="screened") == before + 1
    line = gateway.lines("audit")[-1]
    assert (line["caller"], line["release"], line["decision"]) == ("anonymous", result.release, result.scores.decision)
    assert line["image_sha256"] == hashlib.sha256(film).hexdigest()


def test_grpcurl_calls_screen_by_reflection(gateway, film, screen):
    request = json.dumps({"image": base64.b64encode(film).decode()})
    done = run(
        needs_program("grpcurl"),
        "-plaintext",
        "-d",
        "@",
        gateway.address,
        "lungate.v1.ScreeningService/Screen",
        input=request,
    )
    assert json.loads(done.stdout)["covid_probability"] == pytest.approx(screen(film).scores.probability)


def test_a_second_server_on_the_port_fails(gateway):
    done = lungate("serve", "--port", gateway.port, "--metrics-port", 0, ok=False)
    assert done.returncode == 1
    assert "cannot listen" in done.stderr


@pytest.mark.parametrize("reason", Reason)
def test_every_reason_crosses_the_wire(reason):
    result = wire.Result("r", reason_code=reason, reason="why")
    assert wire.result_from_wire(wire.result_to_wire(result)) == result


@given(
    st.integers(0, 40_000),
    st.text(),
    st.none() | st.floats(0, 150),
    st.lists(st.sampled_from(PictureKind), unique=True),
)
def test_the_short_way_over_the_wire_agrees_with_protobuf(size, name, age, pictures):
    request = Request(b"\x0a" * size, name, age, tuple(pictures))
    message = wire.request_to_wire(request)
    assert pb.ScreenRequest.FromString(wire.request_to_bytes(request)) == message
    wrapped = wire.stream_request_to_bytes(request)
    assert pb.ScreenStreamRequest.FromString(wrapped).film == message
    assert wire.stream_request_from_bytes(wrapped) == request
    for before in (b"", pb.ScreenRequest(id="x").SerializeToString(), pb.ScreenRequest(image=b"x").SerializeToString()):
        sent = before + message.SerializeToString()
        assert wire.request_from_bytes(sent) == wire.request_from_wire(pb.ScreenRequest.FromString(sent))
