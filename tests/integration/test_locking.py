"""Credentials, and patient data that must go nowhere."""

import re

import grpc
import pytest
import trustme
from pydicom import uid

from lungate.channels import Tls, open_channel
from lungate.client import Client, GatewayError, Request
from lungate.errors import LungateError
from lungate_gateway.service.auth import Tokens
from tests.kit import forms, mutations
from tests.kit.certificates import issue
from tests.kit.collector import Collector
from tests.kit.needs import needs_program
from tests.kit.processes import Service, lungate, until

TOKEN = "a-token-of-some-length"
CALLS = [
    *(f"/lungate.v1.ScreeningService/{name}" for name in ("Screen", "ScreenStream", "DescribeRelease")),
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
]


def status(address, tls, method, metadata=()):
    with open_channel(address, tls) as channel:
        call = channel.stream_stream(method)(iter([b""]), timeout=10, metadata=metadata)
        try:
            list(call)
        except grpc.RpcError as error:
            return error.code()
    return grpc.StatusCode.OK


def test_tokens_guard_every_call_but_health(tmp_path, film):
    own = issue(tmp_path, "gateway", trustme.CA())
    (tmp_path / "tokens").write_text(f"\ufeff# who may call\r\n\r\nward 7: {TOKEN} \r\n")
    with Service(
        "serve", "--tls-cert", own.certificate, "--tls-key", own.key, "--tokens", tmp_path / "tokens"
    ) as service:
        trusting = Tls(own.authority)
        for sent in ("", "Bearer wrong", "Bearer ", TOKEN, f"Basic {TOKEN}"):
            found = {status(service.address, trusting, call, [("authorization", sent)] * bool(sent)) for call in CALLS}
            assert found == {grpc.StatusCode.UNAUTHENTICATED}
        assert status(service.address, trusting, "/grpc.health.v1.Health/Check") is grpc.StatusCode.OK
        with Client(service.address, tls=trusting, token=TOKEN) as client:
            assert client.screen(film).scores
        assert [line["caller"] for line in service.lines("audit")] == ["ward 7"]
        assert service.metric("lungate_requests_total", outcome="unauthenticated") == 20
        assert service.metric("lungate_certificate_expiry_timestamp_seconds", setting="tls_cert") > 0
        assert TOKEN not in service.log


def test_client_certificates_guard_every_call(tmp_path, film):
    authority = trustme.CA()
    own, ward, stranger = (
        issue(tmp_path, "gateway", authority),
        issue(tmp_path, "ward", authority),
        issue(tmp_path, "other", trustme.CA()),
    )
    with Service("serve", "--tls-cert", own.certificate, "--tls-key", own.key, "--client-ca", own.authority) as service:
        for tls in (None, Tls(own.authority), Tls(own.authority, stranger.certificate, stranger.key)):
            assert {status(service.address, tls, call) for call in CALLS} == {grpc.StatusCode.UNAVAILABLE}
        with Client(service.address, tls=ward) as client:
            assert client.screen(film).scores
        assert [line["caller"] for line in service.lines("audit")] == ["ward"]


@pytest.mark.parametrize("text", ["", "no colon here at all, though long", "ward:short", f"a:{TOKEN}\nb:{TOKEN}"])
def test_a_weak_token_file_is_refused(tmp_path, text):
    (tmp_path / "tokens").write_text(text)
    with pytest.raises(LungateError, match="token"):
        Tokens(tmp_path / "tokens")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_planted_patient_reaches_no_log_metric_trace_or_error():
    planted = dict.fromkeys(["PatientName", "PatientID", "BodyPartExamined", "Modality", "AccessionNumber"], "PLANTED")
    files = [
        forms.dicom(forms.sample((160, 160)), syntax, **planted)
        for syntax in (uid.ExplicitVRLittleEndian, uid.JPEG2000)
    ]
    files += [
        forms.dicom(forms.sample((160, 160)), **{tag: "PLANTED"})
        for tag in ("SOPInstanceUID", "PhotometricInterpretation", "SpecificCharacterSet")
    ]
    collector = Collector()
    with Service("serve", "--otlp-endpoint", collector.url) as service, Client(service.address) as client:
        answers = [
            client.screen(Request(file, id="PLANTED"))
            for file in files + [mutations.mutate(files, seed) for seed in range(100)]
        ]
        metrics = service.metrics()
    collector.server.stop(0)
    assert {"screen", "decode", "segment", "score"} <= {span.name for span in collector.spans}
    for text in (service.log, metrics, str(collector.spans), str([answer.as_json() for answer in answers])):
        assert "PLANTED" not in text.upper()


def test_a_default_run_tries_no_outside_connection(own_network, tmp_path, film, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")  # Lungate must see to that itself
    (tmp_path / "film.dcm").write_bytes(film)
    watch = [
        needs_program("strace"),
        "-f",
        "--seccomp-bpf",
        "-e",
        "connect,sendto,sendmsg,sendmmsg",
        "-s0",
        "-o",
        tmp_path / "calls",
    ]
    with Service("serve", before=watch) as service:
        lungate("screen", tmp_path / "film.dcm", "--server", service.address)
        service.family()[1].terminate()
        until(lambda: service.process.poll() is not None)
    calls = (tmp_path / "calls").read_text()
    assert "sendmsg" in calls
    assert set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', calls)) <= {
        "127.0.0.1",
        "::1",
        "::ffff:127.0.0.1",
    }
    assert "htons(53)" not in calls


def test_the_client_sends_no_film_in_the_clear_off_loopback(monkeypatch):
    asked = []
    monkeypatch.setattr(
        "lungate.client.base.open_channel", lambda address, tls: asked.append(tls) or open_channel("127.0.0.1:1", None)
    )
    with Client("gateway.example:50051") as client, pytest.raises(GatewayError):
        client.describe()
    assert asked == [Tls()]
