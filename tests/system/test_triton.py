"""The gateway in front of real Triton servers."""

import signal

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

from lungate.channels import Tls, open_channel
from lungate.client import Client, GatewayError
from lungate.errors import BackendError, ReleaseError
from lungate.inference.triton import TritonBackend
from lungate.releases.repository import Repository, locate, starter
from lungate.v1.screening_pb2 import ScreenRequest
from lungate.v1.screening_pb2_grpc import ScreeningServiceStub
from tests.kit import films, forms
from tests.kit.certificates import issue
from tests.kit.collector import Collector
from tests.kit.load import Load
from tests.kit.processes import WORKER, Service, until
from tests.kit.triton import Relay, with_gpu_configs


def healthy(service):
    with open_channel(service.address, None) as channel:
        return health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1


def test_small_and_full_size_films_get_the_in_process_answers_in_any_batch(start_triton, screen):
    """Triton starts with no options but the unchanged repository, so it loads every model by itself."""
    full_size = forms.dicom(forms.sample((3000, 2500)))
    assert len(full_size) > 15e6
    files = [full_size, *(forms.dicom(forms.sample()[crop:, crop:]) for crop in range(0, 32, 8))]
    expected = [screen(file).scores for file in files]
    with (
        start_triton(starter(), "--disable-auto-complete-config") as triton,
        Service("serve", "--triton", triton.address) as service,
        Client(service.address) as client,
        Load(client.screen, files, 8, most=40) as load,
    ):
        load.wait()
    for call in load.calls:
        found, wanted = call.answer.scores, expected[call.film]
        assert found.probabilities == pytest.approx(wanted.probabilities, abs=1e-3)
        assert found.anomaly_score == pytest.approx(wanted.anomaly_score, abs=1e-3)


def test_a_gpus_configs_get_batches_of_warmed_up_sizes_only(start_triton, screen, tmp_path):
    repository, release = locate(None, None)
    files = [forms.dicom(forms.sample()[crop:, crop:]) for crop in range(0, 24, 8)]
    with (
        start_triton(with_gpu_configs(repository, release, tmp_path)) as triton,
        Service("serve", "--triton", triton.address, "--workers", 1) as service,
        Client(service.address) as client,
    ):
        (worker,) = service.children(WORKER)
        worker.suspend()  # so that the films pile up, however fast the machine is
        with Load(client.screen, files, 40, most=40) as load:
            until(lambda: service.metric("lungate_stage_seconds_count", stage="decode") == 40)
            worker.resume()
            load.wait()
        assert service.metric("lungate_batch_size_count") <= 2
        assert client.screen(files[0]).scores
        for model in release.models:
            runs, warmed = triton.batch_sizes(model)
            assert max(runs) >= 32
            assert runs.keys() <= warmed
    expected = [screen(file).scores for file in files]
    for call in load.calls:
        assert call.answer.scores.probabilities == pytest.approx(expected[call.film].probabilities, abs=1e-4)


def test_losing_one_triton_fails_nothing_and_losing_both_heals(start_triton, film):
    with start_triton(starter()) as first, start_triton(starter()) as second:
        flags = "--triton", f"{first.address},{second.address}"
        with (
            Service("serve", *flags) as one,
            Service("serve", *flags) as two,
            Client(one.address) as a,
            Client(two.address) as b,
        ):
            with Load(lambda client: client.screen(film), [a, b], 4) as load:
                until(lambda: len(load.calls) > 20)
                first.stop(signal.SIGKILL)
                so_far = len(load.calls)
                until(lambda: len(load.calls) > so_far + 40)
            assert not load.failures

            second.stop(signal.SIGKILL)
            with pytest.raises(GatewayError) as error:
                a.screen(film, timeout=3)
            assert error.value.code is grpc.StatusCode.UNAVAILABLE
            until(lambda: not healthy(one) and not healthy(two))
            assert one.metric("lungate_backend_errors_total") == 1

            with start_triton(starter(), port=first.port):
                until(lambda: healthy(one) and healthy(two), 60)
                assert a.screen(film).scores == b.screen(film).scores is not None


def test_the_hop_takes_tls_and_a_load_credential(start_triton, tmp_path):
    own, repository = issue(tmp_path, "triton", trustme.CA()), Repository(starter())
    flags = [
        f"--grpc-server-cert={own.certificate}",
        f"--grpc-server-key={own.key}",
        f"--grpc-root-cert={own.authority}",
    ]
    flags += ["--grpc-use-ssl-mutual=true", "--grpc-restricted-protocol=model-repository:lungate-load=secret"]
    with start_triton(starter(), "--model-control-mode=explicit", "--disable-auto-complete-config", *flags) as triton:
        models = repository.graphs([repository.release().models[3]])
        for tls, key in ((None, "secret"), (Tls(own.authority), "secret"), (own, ""), (own, "wrong")):
            with pytest.raises(BackendError):
                TritonBackend([triton.address], tls, key).open(models)
        assert TritonBackend([triton.address], own, "secret").open(models).refresh()


def test_a_triton_with_other_weights_under_the_same_version_is_refused(start_triton, site, tmp_path):
    ours, other = site.release().models[1], films.add_release(site, "other", tmp_path).models[1]
    site.model_file(other).replace(site.model_file(ours))
    site.model_file(other).parent.rmdir()
    with start_triton(site.root) as triton, pytest.raises(ReleaseError, match="self-check"):
        TritonBackend([triton.address]).open(Repository(starter()).graphs([ours]))


def test_a_callers_trace_goes_through_to_triton(start_triton, film):
    """A relay reads the headers, since the Triton on PyPI may be built without tracing."""
    trace, collector = "ab" * 16, Collector()
    with (
        start_triton(starter()) as triton,
        Relay(triton.address) as relay,
        Service("serve", "--triton", relay.address, "--otlp-endpoint", collector.url) as service,
        open_channel(service.address, None) as channel,
    ):
        parent = [("traceparent", f"00-{trace}-{'cd' * 8}-01")]
        ScreeningServiceStub(channel).Screen(ScreenRequest(image=film), metadata=parent)
    collector.server.stop(0)
    traced = [method for method, headers in relay.calls if trace in headers.get("traceparent", "")]
    assert traced == ["ModelInfer"] * len(Repository(starter()).release().models)
    assert {span.trace_id.hex() for span in collector.spans} == {trace}
