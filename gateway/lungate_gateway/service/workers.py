"""The worker processes, each with every release that is in use. One that ends is replaced, and loads them again."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from weakref import WeakValueDictionary

from lungate.errors import BackendError, without_traceback
from lungate.inference.backend import Backend
from lungate.inference.background import in_background
from lungate.pipeline.preprocess import image_sizes
from lungate.releases.manifest import Release
from lungate.releases.repository import Repository
from lungate_gateway.observability.logs import fields
from lungate_gateway.service.worker import Decoded, Examined, Status
from lungate_gateway.service.worker_process import WorkerLost, WorkerProcess

log = logging.getLogger(__name__)

STALLED_SECONDS = 30  # a worker that has answered no check for so long is killed
_CHECK_SECONDS = 0.2  # how long `refresh` waits for its checks, before it goes by earlier ones
_RELOAD_SECONDS = 3  # after a failed load, since each try costs the cores that films need


@dataclass(frozen=True, eq=False)
class LoadedRelease:
    """It stays in the workers for as long as anything holds it, so a film that starts on it ends on it."""

    key: int
    repository: Repository
    release: Release

    @cached_property
    def image_sizes(self) -> tuple[tuple[int, int], ...]:
        """The `sizes` that a film must be decoded with."""
        return image_sizes(model.input for model in self.release.models)


class _Worker:
    """One process, and what it holds. Its loads and checks run in the background, since either may hang."""

    def __init__(self, make_backend: Callable[[], Backend]) -> None:
        self.process = WorkerProcess(make_backend)
        self.status: dict[int, Status] = {}  # by key
        self._loads: dict[int, Future[None]] = {}
        self._retry_at = 0.0
        self._checking: Future[None] | None = None
        self._asked_at = 0.0

    def is_ready(self, loaded: LoadedRelease) -> bool:
        status = self.status.get(loaded.key)
        return status is not None and status.ready

    def load(self, loaded: LoadedRelease, *, again: bool = False) -> Future[None]:
        """Start a try, unless the release is loaded, is loading, or has just failed. `again` is for a replacement."""
        last = self._loads.get(loaded.key)
        if last is None or (last.done() and last.exception() and time.monotonic() >= self._retry_at):
            arguments = loaded.key, loaded.repository, loaded.release  # a failure's traceback must not hold `loaded`
            self._loads[loaded.key] = in_background(lambda: self._load(*arguments, again))
        return self._loads[loaded.key]

    def check(self, in_use: Collection[int]) -> Future[None]:
        """Start a check, unless one is under way. It also unloads the releases that are not `in_use`."""
        if self._checking is None or self._checking.done():
            unused = [key for key, load in self._loads.items() if key not in in_use and load.done()]
            self._loads = {key: load for key, load in self._loads.items() if key not in unused}
            self._checking, self._asked_at = in_background(lambda: self._check(unused)), time.monotonic()
        elif time.monotonic() - self._asked_at > STALLED_SECONDS:
            self.process.kill()
        return self._checking

    def _load(self, key: int, repository: Repository, release: Release, again: bool) -> None:
        try:
            self.status[key] = self.process.call("load", key, repository, release)
        except Exception as error:
            if again:  # nobody else would report it
                log.error("a new worker cannot load a release", extra=fields(release=release.name, cause=str(error)))
            self._retry_at = time.monotonic() + _RELOAD_SECONDS
            raise

    def _check(self, unused: Collection[int]) -> None:
        self.status.update(self.process.call("check", unused))
        for key in unused:
            self.status.pop(key, None)


class Workers:
    """A fixed number of worker processes, shared by any number of threads."""

    def __init__(self, count: int, make_backend: Callable[[], Backend]) -> None:
        self.count = count
        self._make_backend = make_backend
        self._all = [_Worker(make_backend) for _ in range(count)]
        self._busy = [0] * count  # how many batches each has
        self._in_use: WeakValueDictionary[int, LoadedRelease] = WeakValueDictionary()
        self._keys = itertools.count()
        self._loading: set[int] = set()  # the keys that `open` has yet to return
        self._lock = threading.Lock()  # over all of these, and each worker's loads and checks
        self._closed = False

    def open(self, repository: Repository, release: Release) -> LoadedRelease:
        """Load and self-check in every worker, or raise `ReleaseError` (the release's fault) or `BackendError`."""
        with self._lock:
            loaded = LoadedRelease(next(self._keys), repository, release)
            self._loading.add(loaded.key)
        try:
            # One goes first, so that a bad release costs one core, and Triton is asked once for each load.
            for group in (slice(1), slice(1, None)):
                with self._lock:
                    loads = [worker.load(loaded) for worker in self._living()[group]]
                for load in loads:
                    load.result()
            with self._lock:
                self._in_use[loaded.key] = loaded
        finally:
            with self._lock:
                self._loading.remove(loaded.key)
        return loaded

    def refresh(self) -> None:
        """Replace what was lost, unload what is no longer used, and ask how the backend is."""
        with self._lock:
            in_use, workers = dict(self._in_use), self._living()
            for worker, loaded in itertools.product(workers, in_use.values()):
                worker.load(loaded, again=True)
            checks = [worker.check({*in_use, *self._loading}) for worker in workers]
        wait(checks, _CHECK_SECONDS)

    def can_run(self, loaded: LoadedRelease) -> bool:
        return any(worker.is_ready(loaded) for worker in self._all)

    def wants_batches(self, loaded: LoadedRelease) -> bool:
        statuses = (worker.status.get(loaded.key) for worker in self._all)
        return next((status.wants_batches for status in statuses if status and status.ready), False)

    def examine(self, loaded: LoadedRelease, films: Sequence[Decoded]) -> list[Examined]:
        """If the worker ends, its replacement tries each film alone, so that one which ends workers costs no other."""
        with self._lock:
            workers = self._living()
            index = min(range(self.count), key=lambda index: (not workers[index].is_ready(loaded), self._busy[index]))
            self._busy[index] += 1
        try:
            return self._attempt(index, loaded, films)
        except WorkerLost:
            return [self._retry(index, loaded, film) for film in films]
        finally:
            with self._lock:
                self._busy[index] -= 1

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._all:
            worker.process.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _retry(self, index: int, loaded: LoadedRelease, film: Decoded) -> Examined:
        try:
            return self._attempt(index, loaded, [film])[0]
        except BackendError as error:
            return Examined(without_traceback(error))

    def _attempt(self, index: int, loaded: LoadedRelease, films: Sequence[Decoded]) -> list[Examined]:
        with self._lock:
            worker = self._living()[index]
            load = worker.load(loaded, again=True)
        if error := load.exception():
            kind = WorkerLost if isinstance(error, WorkerLost) else BackendError
            raise kind("a worker process could not load the release again")
        return worker.process.call("examine", loaded.key, films)

    def _living(self) -> list[_Worker]:
        """Call it with the lock held."""
        if self._closed:
            raise BackendError("the workers are closed")
        for index, worker in enumerate(self._all):
            if worker.process.exit_status is not None:
                log.warning("a worker process ended", extra=fields(status=worker.process.exit_status))
                try:
                    self._all[index] = _Worker(self._make_backend)
                except OSError as error:
                    raise BackendError(f"a worker process could not start: {error.strerror}") from error
        return self._all
