"""Triton servers that are late, frozen or hard to find, and repositories with a damaged version."""

import shutil
import socket
import threading
from dataclasses import replace

import grpc
import pytest

from lungate.client import Client
from lungate.errors import BackendError
from lungate.inference import selfcheck
from lungate.inference.backend import Call
from lungate.inference.triton import TritonBackend
from lungate.releases.repository import Repository, starter
from tests.kit import triton
from tests.kit.links import Link
from tests.kit.needs import need
from tests.kit.processes import Service, until
from tests.kit.triton import Relay


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = shutil.copytree(starter(), tmp_path_factory.mktemp("triton") / "models")
    yield Repository(root)
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def server(models):
    need(triton.INSTALLED, "Triton, from `make .tools/triton/.done`")
    with triton.Triton(models.root) as server:
        yield server


@pytest.fixture(scope="module")
def graph(models):
    """The smallest of the starter's."""
    return min(models.graphs(models.release().models), key=lambda graph: graph.file.stat().st_size)


@pytest.fixture
def add_version(models, graph, request):
    """Adds versions to a model that is this test's own."""
    folder = models.root / request.node.name[:40]
    folder.mkdir()
    config = (graph.file.parents[1] / "config.pbtxt").read_text()
    (folder / "config.pbtxt").write_text(config.replace(graph.name, folder.name).replace("count: 2", "count: 1"))

    def add(version, *, damaged=False):
        file = folder / str(version) / "model.onnx"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(graph.file.read_bytes()[: 1000 if damaged else None])
        return replace(graph, name=folder.name, version=version, file=file)

    return add


def runs(runner, graph):
    return bool(runner.run([Call(graph.sha256, selfcheck.phantom(graph.input_shape), graph.self_check)], {}))


def test_one_late_answer_costs_one_film(server, graph):
    with Relay(server.address) as relay:
        runner = TritonBackend([relay.address]).open([graph])
        relay.fail_once("ModelInfer", grpc.StatusCode.DEADLINE_EXCEEDED)
        with pytest.raises(BackendError):
            runs(runner, graph)
        assert runs(runner, graph)


def test_one_late_probe_costs_none(server, graph):
    with Relay(server.address) as relay:
        runner = TritonBackend([relay.address]).open([graph])
        probes = relay.count("ModelReady")
        relay.fail_once("ModelReady", grpc.StatusCode.DEADLINE_EXCEEDED)
        while relay.count("ModelReady") < probes + 3:
            assert runner.refresh()
            assert runs(runner, graph)


@pytest.mark.parametrize("fault", ["fails", "hangs"])
def test_a_name_keeps_its_servers_while_dns_is_down(server, graph, monkeypatch, fault):
    real, down, mended, asked = socket.getaddrinfo, threading.Event(), threading.Event(), threading.Event()

    def look_up(host, *arguments, **options):
        if host == "triton.test" and down.is_set():
            asked.set()
            if fault == "hangs":
                mended.wait(20)
                mended.set()
            raise socket.gaierror
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with Relay(server.address) as relay, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        runner = TritonBackend([f"triton.test:{relay.port}", f"127.0.0.1:{dead.getsockname()[1]}"]).open([graph])
        down.set()
        probes = relay.count("ModelReady")
        while not asked.is_set() or relay.count("ModelReady") < probes + 3:
            assert runner.refresh()
            assert runs(runner, graph)
            assert not mended.is_set(), "the health check waited for DNS"
    mended.set()


def test_a_server_that_hangs_while_loading_does_not_keep_a_healthy_one_out(server, film):
    with (
        Relay(server.address) as hanging,
        Link(server.port) as healthy,
        Service("serve", "--triton", f"{hanging.address},{healthy.address}") as service,
        Client(service.address) as client,
    ):
        hanging.hang_on_load()
        until(lambda: hanging.hung.is_set())
        healthy.freeze()
        until(lambda: service.metric("lungate_backend_up") == 0)
        healthy.thaw()
        until(lambda: service.metric("lungate_backend_up") == 1)
        assert client.screen(film).scores
        assert service.stop() == 0


def test_a_server_that_freezes_while_loading_is_given_up(server, add_version, monkeypatch):
    monkeypatch.setattr("lungate.inference.triton_server.PROBE_SECONDS", 1)
    with Link(server.port) as link:
        link.freeze(on=b"RepositoryModelLoad")
        with pytest.raises(BackendError, match="DEADLINE_EXCEEDED"):
            TritonBackend([link.address]).open([add_version(1)])
        assert link.frozen


def test_a_damaged_version_that_nothing_serves_stops_no_other(server, add_version):
    live, _ = add_version(1), add_version(2, damaged=True)
    ours = TritonBackend([server.address]).open([live])
    newer = add_version(3)
    another_gateways = TritonBackend([server.address]).open([newer])
    with pytest.raises(BackendError, match="version 2"):
        TritonBackend([server.address]).open([add_version(2, damaged=True)])
    assert runs(ours, live)
    assert runs(another_gateways, newer)


def test_a_version_damaged_after_loading_goes_only_when_unused(server, add_version):
    backend, old = TritonBackend([server.address]), add_version(1)
    serving = backend.open([old])
    add_version(1, damaged=True)
    new = add_version(2)
    with pytest.raises(BackendError, match="version 1"):
        backend.open([new])
    assert runs(serving, old)
    del serving
    assert runs(backend.open([new]), new)
