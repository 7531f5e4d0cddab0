"""The gateway's worker processes: batches, and the loss of a worker."""

import gc
import pickle
import signal
from dataclasses import replace

import numpy as np
import psutil
import pytest

from lungate.client import Client
from lungate.errors import BackendError, ReleaseError
from lungate.imaging.decode import decode
from lungate.inference.local import LocalBackend
from lungate.releases.repository import locate
from lungate.results.film import PictureKind, Request
from lungate_gateway.service import workers as module
from lungate_gateway.service.worker import Decoded, Worker
from lungate_gateway.service.worker_process import WorkerProcess
from lungate_gateway.service.workers import Workers
from tests.kit import forms
from tests.kit.load import Load
from tests.kit.processes import WORKER, Service, until


def decoded(file, **asks):
    return Decoded(pickle.dumps(decode(file, preview=True)), Request(b"", **asks), {})


class Recording(LocalBackend):
    """Keeps the calls of each round trip."""

    def open(self, graphs):
        runner, self.round_trips = super().open(graphs), []
        run = runner.run
        runner.run = lambda calls, headers: self.round_trips.append(calls) or run(calls, headers)
        return runner


@pytest.fixture(scope="module")
def in_process():
    worker = Worker(backend := Recording())
    worker.load(0, *locate(None, None))
    return worker, backend.round_trips


@pytest.fixture(scope="module")
def upright():
    return [forms.dicom(forms.sample()[crop:, crop:]) for crop in range(0, 24, 8)]


def test_each_film_of_a_mixed_batch_gets_the_answer_that_it_gets_alone(in_process, upright, screen):
    noise = np.random.default_rng(0).integers(0, 4096, (300, 300), np.uint16)
    files = [*upright, forms.dicom(np.rot90(forms.sample())), forms.dicom(noise)]
    asks = [{"id": str(number), "age": 10 + 10 * number} for number in range(len(files))]
    asks[1]["pictures"] = tuple(PictureKind)
    examined = in_process[0].examine(0, [decoded(file, **ask) for file, ask in zip(files, asks, strict=True)])
    assert [each.result for each in examined] == [screen(file, **ask) for file, ask in zip(files, asks, strict=True)]
    assert [bool(each.result.scores) for each in examined] == [True, True, True, True, False]


@pytest.mark.parametrize(
    ("pictures", "maps"),
    [((), set()), (("mask",), set()), (("overlay",), {"activation_map"}), (("residual",), {"residual_map"})],
)
def test_a_batch_takes_two_round_trips_and_asks_for_no_spare_map(in_process, upright, pipeline, pictures, maps):
    worker, round_trips = in_process
    round_trips.clear()
    worker.examine(0, [decoded(file, pictures=tuple(map(PictureKind, pictures))) for file in upright])
    models = {model.sha256: model for model in pipeline.release.models}
    assert [len(calls) for calls in round_trips] == [len(upright), len(upright) * (len(models) - 1)]
    roles = {models[call.sha256].outputs[name].role for call in round_trips[1] for name in call.outputs}
    assert roles & {"activation_map", "residual_map"} == maps


def test_a_film_that_breaks_the_pipeline_fails_alone(in_process, film):
    good = decoded(film)
    broken = good._replace(image=pickle.dumps(replace(decode(film), pixels=None)))
    before, failed, after = (each.result for each in in_process[0].examine(0, [good, broken, good]))
    assert isinstance(failed, RuntimeError)
    assert before.scores.probability == pytest.approx(after.scores.probability, abs=1e-4)


@pytest.fixture
def workers():
    with Workers(1, LocalBackend) as workers:
        yield workers


def test_a_film_that_ends_workers_costs_no_other(workers, film, monkeypatch):
    loaded, call = workers.open(*locate(None, None)), WorkerProcess.call

    def deadly(process, method, *arguments):
        if method == "examine" and any(film.request.id == "deadly" for film in arguments[1]):
            psutil.Process(process.pid).kill()
        return call(process, method, *arguments)

    monkeypatch.setattr(WorkerProcess, "call", deadly)
    before, failed, after = workers.examine(loaded, [decoded(film, id=id) for id in ("a", "deadly", "b")])
    assert isinstance(failed.result, BackendError)
    assert before.result.scores == after.result.scores is not None


def test_a_worker_that_stands_still_is_replaced(workers, film, monkeypatch):
    loaded, pid = workers.open(*locate(None, None)), workers._all[0].process.pid
    psutil.Process(pid).suspend()
    with monkeypatch.context() as patch:
        patch.setattr(module, "STALLED_SECONDS", 0)
        until(lambda: workers.refresh() or not psutil.pid_exists(pid))
    assert workers.examine(loaded, [decoded(film)])[0].result.scores


def test_a_new_worker_never_runs_a_model_that_was_damaged_meanwhile(workers, site, film, caplog):
    loaded = workers.open(site, site.release())
    site.model_file(site.release().models[1]).write_bytes(b"damaged")
    assert workers.examine(loaded, [decoded(film)])[0].result.scores
    workers._all[0].process.kill()
    until(lambda: workers.refresh() or "cannot load a release" in caplog.text)
    assert not workers.can_run(loaded)
    with pytest.raises(BackendError):
        workers.examine(loaded, [decoded(film)])


def test_a_release_is_unloaded_once_nothing_holds_it(workers, site):
    kept, dropped = workers.open(site, site.release()), workers.open(site, site.release())
    site.model_file(site.release().models[1]).unlink()
    with pytest.raises(ReleaseError, match="is missing"):
        workers.open(site, site.release())
    del dropped
    gc.collect()
    assert until(lambda: workers.refresh() or workers._all[0].process.call("check", []).keys() == {kept.key})


def test_killed_workers_fail_no_call_and_none_outlives_the_gateway(film):
    with Service("serve", "--workers", 2) as service, Client(service.address) as client:
        with Load(client.screen, [film], 6) as load:
            until(lambda: len(load.calls) > 10)
            for worker in service.children(WORKER):
                worker.kill()
            so_far = len(load.calls)
            until(lambda: len(load.calls) > so_far + 20)
        assert not load.failures
        assert service.metric("lungate_batch_size_sum") == len(load.calls)
        replacements = service.children(WORKER)
        assert len(replacements) == len(service.lines("a worker process ended")) == 2
        service.process.send_signal(signal.SIGKILL)
        until(lambda: not any(_runs(worker) for worker in replacements))


def _runs(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
