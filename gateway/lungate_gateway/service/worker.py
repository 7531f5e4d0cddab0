"""A worker process. It holds the releases' models, and takes batches of decoded films through the pipeline."""

import gc
import logging
import os
import pickle
import resource
import signal
import sys
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import cv2

from lungate.errors import LungateError
from lungate.inference.backend import Backend
from lungate.inference.lockstep import Lockstep
from lungate.machine import keep_freed_memory
from lungate.pipeline.observer import Observer
from lungate.pipeline.screening import Pipeline
from lungate.releases.manifest import Release
from lungate.releases.repository import Repository
from lungate.results.film import Request, Result
from lungate_gateway.observability.logs import use_json_logs

log = logging.getLogger(__name__)

_CALLS_AT_ONCE = 64  # so that loads which hang hold up neither batches nor checks


class Decoded(NamedTuple):
    """A film, as a worker gets it."""

    image: bytes  # a `GreyImage`, as its decoder pickled it
    request: Request  # without its file
    headers: Mapping[str, str]  # its trace, for a remote backend


class Examined(NamedTuple):
    result: Result | Exception
    stages: Sequence[tuple[str, float, float]] = ()  # each one's name, start and end, by `time.monotonic`
    network_seconds: float = 0  # its share of its batch's round trips


class Status(NamedTuple):
    """Of one release in one worker."""

    ready: bool
    wants_batches: bool


class _Stopwatch(Observer):
    def __init__(self, headers: Mapping[str, str]) -> None:
        self.stages: list[tuple[str, float, float]] = []
        self._headers = headers

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.stages.append((name, started, time.monotonic()))

    def headers(self) -> Mapping[str, str]:
        return self._headers


class Worker:
    """What the gateway may call. It names each release by a number of its own choice."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._pipelines: dict[int, Pipeline] = {}

    def load(self, key: int, repository: Repository, release: Release) -> Status:
        pipeline = Pipeline.open(self._backend, repository, release)
        runner = Lockstep(pipeline.runner)
        self._pipelines[key] = replace(pipeline, runner=runner)
        return Status(True, runner.wants_batches)

    def check(self, unload: Collection[int]) -> dict[int, Status]:
        for key in unload:
            self._pipelines.pop(key, None)
        runners = {key: pipeline.runner for key, pipeline in self._pipelines.copy().items()}
        return {key: Status(runner.refresh(), runner.wants_batches) for key, runner in runners.items()}

    def examine(self, key: int, films: Sequence[Decoded]) -> list[Examined]:
        """A film that fails does so alone, unless the backend fails the round trip that it shares."""
        pipeline = self._pipelines[key]
        assert isinstance(pipeline.runner, Lockstep)
        watches = [_Stopwatch(film.headers) for film in films]
        jobs = [
            partial(pipeline.examine, pickle.loads(film.image), film.request, watch)
            for film, watch in zip(films, watches, strict=True)
        ]
        results, seconds = pipeline.runner.run_together(jobs)
        return [
            Examined(_safe(result) if isinstance(result, Exception) else result, watch.stages, seconds / len(films))
            for result, watch in zip(results, watches, strict=True)
        ]


def _safe(error: Exception) -> Exception:
    """Only our own errors go back as they are. Another might not pickle, and its traceback would be lost."""
    if isinstance(error, LungateError):
        return error
    log.error("a worker failed", exc_info=error)
    return RuntimeError(f"a worker failed with {type(error).__name__}")


def main() -> None:
    channel = Connection(int(sys.argv[1]))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd signals every process, and the gateway has yet to drain
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold films
    keep_freed_memory(up_to=64 * 2**20)
    cv2.setNumThreads(0)
    use_json_logs()
    for package in ("lungate", "lungate_gateway"):
        logging.getLogger(package).setLevel(logging.INFO)
    threads, sending = ThreadPoolExecutor(_CALLS_AT_ONCE), threading.Lock()

    def answer(number: int, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            message = pickle.dumps((number, getattr(worker, method)(*arguments)))
        except Exception as error:
            message = pickle.dumps((number, _safe(error)))
        with sending, suppress(OSError):
            channel.send_bytes(message)

    with suppress(EOFError, OSError):  # the gateway has gone
        make_backend = channel.recv()
        worker = Worker(make_backend())
        gc.freeze()  # the collector need not walk the libraries again
        while True:
            threads.submit(answer, *channel.recv())
    os._exit(0)  # without waiting for a load that hangs
