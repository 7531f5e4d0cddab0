"""Following `deployment.json`. A new release is loaded and checked beside the old, and then takes over at once."""

import hashlib
import logging
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import cached_property

from lungate.errors import BackendError, LungateError
from lungate.inference.background import in_background
from lungate.releases.deployment import Deployment
from lungate.releases.manifest import Release
from lungate.releases.repository import Repository
from lungate_gateway.observability.logs import fields
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.service.workers import LoadedRelease, Workers

log = logging.getLogger(__name__)

_START_SECONDS = 60  # how long the start waits for its releases, before it listens without them


@dataclass(frozen=True)
class Routing:
    """What serves at one moment. A film holds on to its routing, which is how an old release drains."""

    loaded: dict[str, LoadedRelease] = field(default_factory=dict)  # by role
    canary_share: float = 0

    @property
    def live(self) -> LoadedRelease:
        if "live" not in self.loaded:
            raise BackendError("no release is loaded yet")
        return self.loaded["live"]

    @property
    def releases(self) -> dict[str, Release]:
        return {role: loaded.release for role, loaded in self.loaded.items()}

    @property
    def names(self) -> dict[str, str]:
        return {role: release.name for role, release in self.releases.items()}

    @cached_property
    def image_sizes(self) -> tuple[tuple[int, int], ...]:
        """What the decoder must make, whichever release then gets the film."""
        return tuple({size for loaded in self.loaded.values() for size in loaded.image_sizes})

    def choose(self, key: str) -> LoadedRelease:
        """The same key gets the same release on every replica, and keeps the canary as its share grows."""
        if canary := self.loaded.get("canary"):
            digest = hashlib.sha256(f"{canary.release.name} {key}".encode()).digest()
            if int.from_bytes(digest[:8]) / 2**64 < self.canary_share:
                return canary
        return self.live


class _Loader:
    """One release. It loads in the background, so that a load that hangs delays neither a rollback nor the exit."""

    def __init__(self, name: str, repository: Repository, workers: Workers) -> None:
        self.loaded: LoadedRelease | None = None
        self.error: LungateError | None = None  # of the last try
        self._name, self._repository, self._workers = name, repository, workers
        self._loading: Future[None] | None = None
        self._retry_at = 0.0

    def load(self) -> Future[None]:
        """Start a try, unless the release is loaded, is loading, or has just failed."""
        if self._loading is None or (self._loading.done() and self.error and time.monotonic() >= self._retry_at):
            self._loading = in_background(self._load)
        return self._loading

    def _load(self) -> None:
        try:
            self.loaded = self._workers.open(self._repository, self._repository.release(self._name))
            self.error = None
        except BackendError as error:
            self._fail(BackendError(f"{self._name}: {error}"), pause=1)
        except LungateError as error:
            self._fail(LungateError(f"{self._name}: {error}"), pause=3)
        except Exception as error:  # on this thread nobody else would see it
            log.exception("a release failed to load", extra=fields(release=self._name))
            self._fail(LungateError(f"{self._name}: {error}"), pause=3)

    def _fail(self, error: LungateError, pause: float) -> None:
        self._retry_at = time.monotonic() + pause  # loading costs the cores that films need
        self.error = error


class Rollout:
    def __init__(self, repository: Repository, workers: Workers, metrics: Metrics) -> None:
        self.routing = Routing()
        self._repository, self._workers, self._metrics = repository, workers, metrics
        self._loaders: dict[str, _Loader] = {}  # by name, for the releases that the deployment names
        self._problems: set[str] = set()

    def start(self) -> None:
        """A broken live release stops the start. A Triton that is not up yet does not."""
        errors = self.follow(_START_SECONDS)
        if errors and not self.routing.loaded and not isinstance(errors[0], BackendError):
            raise errors[0]

    def follow(self, wait_seconds: float = 0.5) -> list[LungateError]:
        """Serve as much of the deployment as is loaded. Whatever goes wrong, the old live release goes on serving."""
        try:
            errors = self._follow(self._repository.deployment(), wait_seconds)
        except LungateError as error:
            errors = [error]
        problems = {str(error) for error in errors}
        for problem in problems - self._problems:
            log.error("cannot follow the deployment", extra=fields(cause=problem))
        self._problems = problems
        self._metrics.rollout_failed.set(bool(problems))
        return errors

    def healthy(self) -> bool:
        self._workers.refresh()
        live = self.routing.loaded.get("live")
        return live is not None and self._workers.can_run(live)

    def _follow(self, wanted: Deployment, wait_seconds: float) -> list[LungateError]:
        kept = {*wanted.roles.values(), *self.routing.names.values()}
        self._loaders = {name: self._loader(name) for name in kept}
        loaders = {role: self._loaders[name] for role, name in wanted.roles.items()}
        wait([loaders["live"].load()], wait_seconds)
        if loaders["live"].loaded:  # it goes first, and no canary or shadow delays it
            self._switch(loaders, wanted.canary_share)
            wait([loader.load() for loader in loaders.values()], wait_seconds)
            self._switch(loaders, wanted.canary_share)
        return [error for loader in loaders.values() if (error := loader.error)]

    def _loader(self, name: str) -> _Loader:
        return self._loaders.get(name) or _Loader(name, self._repository, self._workers)

    def _switch(self, loaders: dict[str, _Loader], canary_share: float) -> None:
        routing = Routing({role: loader.loaded for role, loader in loaders.items() if loader.loaded}, canary_share)
        if routing.names != self.routing.names:
            self._metrics.serving(routing.releases)
            log.info("serving", extra=fields(**routing.names))
        self.routing = routing
