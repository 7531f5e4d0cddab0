"""Following `deployment.json`. A new release is loaded and checked beside the old, and then takes over at once."""

import hashlib
import logging
import time
from dataclasses import dataclass, field

from lungate.errors import BackendError, LungateError
from lungate.inference.backend import Backend
from lungate.pipeline.screening import Pipeline
from lungate.releases.repository import Repository
from lungate_gateway.observability.logs import fields
from lungate_gateway.observability.metrics import Metrics

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Routing:
    """What serves at one moment. A film holds on to its routing, which is how an old release drains."""

    pipelines: dict[str, Pipeline] = field(default_factory=dict)  # by role
    canary_share: float = 0

    @property
    def live(self) -> Pipeline:
        if "live" not in self.pipelines:
            raise BackendError("no release is loaded yet")
        return self.pipelines["live"]

    @property
    def image_sizes(self) -> tuple[tuple[int, int], ...]:
        """What the decoder must make, whichever release then gets the film."""
        return tuple({size for pipeline in self.pipelines.values() for size in pipeline.image_sizes})

    def choose(self, key: str) -> Pipeline:
        """The same key gets the same release on every replica, and keeps the canary as its share grows."""
        if canary := self.pipelines.get("canary"):
            digest = hashlib.sha256(f"{canary.release.name} {key}".encode()).digest()
            if int.from_bytes(digest[:8]) / 2**64 < self.canary_share:
                return canary
        return self.live


class Rollout:
    def __init__(self, repository: Repository, backend: Backend, metrics: Metrics) -> None:
        self._repository, self._backend, self._metrics = repository, backend, metrics
        self.routing = Routing()
        self._problems: list[str] = []
        self._retry_at: dict[str, tuple[float, LungateError]] = {}

    def start(self) -> None:
        """A broken live release stops the start. A Triton that is not up yet does not."""
        for error in self.follow():
            if not self.routing.pipelines.get("live") and not isinstance(error, BackendError):
                raise error

    def follow(self) -> list[LungateError]:
        """Whatever goes wrong, the old live release goes on serving."""
        errors: list[LungateError] = []
        try:
            wanted = self._repository.deployment()
            pipelines = {"live": self._open(wanted.live)}
        except LungateError as error:
            errors.append(error)
        else:
            self._switch(Routing(self._kept(wanted.roles) | pipelines, wanted.canary_share))  # trials must not delay it
            for role, name in wanted.roles.items():
                try:
                    pipelines[role] = self._open(name)
                except LungateError as error:
                    errors.append(error)
            self._switch(Routing(pipelines, wanted.canary_share))
        problems = [str(error) for error in errors]
        for problem in set(problems) - set(self._problems):
            log.error("cannot follow the deployment", extra=fields(cause=problem))
        self._problems = problems
        self._metrics.rollout_failed.set(bool(problems))
        return errors

    def healthy(self) -> bool:
        ready = {role: pipeline.runner.refresh() for role, pipeline in self.routing.pipelines.items()}
        return ready.get("live", False)

    def _kept(self, roles: dict[str, str]) -> dict[str, Pipeline]:
        loaded = {pipeline.release.name: pipeline for pipeline in self.routing.pipelines.values()}
        return {role: loaded[name] for role, name in roles.items() if name in loaded}

    def _open(self, name: str) -> Pipeline:
        if kept := self._kept({"any": name}):
            return kept["any"]
        retry_at, failure = self._retry_at.pop(name, (0, None))
        if failure and time.monotonic() < retry_at:  # loading costs the cores that films need
            self._retry_at[name] = retry_at, failure
            raise failure
        try:
            return Pipeline.open(self._backend, self._repository, self._repository.release(name))
        except LungateError as error:
            kind = BackendError if isinstance(error, BackendError) else LungateError
            self._retry_at[name] = time.monotonic() + (1 if kind is BackendError else 3), kind(f"{name}: {error}")
            raise kind(f"{name}: {error}") from error

    def _switch(self, routing: Routing) -> None:
        before, after = ({role: p.release for role, p in each.pipelines.items()} for each in (self.routing, routing))
        names = {role: release.name for role, release in after.items()}
        if names != {role: release.name for role, release in before.items()}:
            self._metrics.serving(after)
            log.info("serving", extra=fields(**names))
        self.routing = routing
