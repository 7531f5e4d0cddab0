"""One or more Triton servers over gRPC. A batch that fails on one is tried on the next."""

import itertools
import logging
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, as_completed, wait
from weakref import WeakSet

import grpc

from lungate.channels import Tls
from lungate.errors import BackendError, LungateError
from lungate.inference.backend import Call, Graph, Outputs
from lungate.inference.triton_discovery import ServerName
from lungate.inference.triton_replica import Replica
from lungate.inference.triton_server import PROBE_SECONDS, TritonServer, cause

log = logging.getLogger(__name__)

# Once one server has a new release, how long the others get before films start. Else it would take the whole load.
_OTHERS_SECONDS = 10


class TritonRunner:
    def __init__(self, backend: TritonBackend, graphs: Sequence[Graph]) -> None:
        self.graphs = {graph.sha256: graph for graph in graphs}
        self._backend = backend
        self._replicas: list[Replica] = []  # replaced whole, never changed, so threads need no lock
        self._turn = itertools.count()

    @property
    def wants_batches(self) -> bool:
        return any(replica.wants_batches for replica in self._replicas if replica.ready)

    def run(self, calls: Sequence[Call], headers: Mapping[str, str]) -> list[Outputs]:
        for replica in self._in_turn():
            try:
                return replica.run(calls, headers)
            except (grpc.RpcError, BackendError) as error:
                log.warning("Triton at %s failed: %s", replica.server.address, cause(error))
                replica.suspect = True
        raise BackendError("no Triton server can run the release's models")

    def refresh(self) -> bool:
        """Never waits: it starts the next checks, and answers from those that have ended."""
        self._backend.resolve()
        self._check()
        return self._ready()

    def load(self) -> None:
        """Wait for the first checks, and raise if no server passes."""
        checks = self._check()
        for _ in as_completed(checks):
            if self._ready():
                wait(checks, _OTHERS_SECONDS)
                return
        raise next(replica.problem for replica in self._replicas if replica.problem)

    def _ready(self) -> bool:
        return any(replica.ready for replica in self._replicas)

    def _check(self) -> list[Future[None]]:
        known = {replica.server: replica for replica in self._replicas}
        graphs = list(self.graphs.values())
        self._replicas = [
            known.get(server) or Replica(server, graphs, self._backend.versions_in_use)
            for server in self._backend.servers()
        ]
        return [replica.check() for replica in self._replicas]

    def _in_turn(self) -> list[Replica]:
        """Round robin over the sound servers, and then those whose last call failed."""
        ready = [replica for replica in self._replicas if replica.ready]
        sound = [replica for replica in ready if not replica.suspect]
        suspect = [replica for replica in ready if replica not in sound]
        first = next(self._turn) % len(sound) if sound else 0
        return sound[first:] + sound[:first] + suspect


class TritonBackend:
    def __init__(self, addresses: Sequence[str], tls: Tls | None = None, load_key: str = "") -> None:
        self._names = [ServerName(address, tls, load_key) for address in addresses]
        self._runners: WeakSet[TritonRunner] = WeakSet()
        self._runners_lock = threading.Lock()

    def open(self, graphs: Sequence[Graph]) -> TritonRunner:
        look_ups = self.resolve()
        wait(look_ups, PROBE_SECONDS)
        if not self.servers():
            for look_up in look_ups:
                look_up.result()
        if not self.servers():
            raise BackendError(f"no address was found for {', '.join(name.address for name in self._names)}")
        runner = TritonRunner(self, graphs)
        with self._runners_lock:
            self._runners.add(runner)
        try:
            runner.load()
        except LungateError:
            with self._runners_lock:
                self._runners.remove(runner)  # the error's traceback keeps it alive
            raise
        return runner

    def resolve(self) -> list[Future[None]]:
        return [name.resolve() for name in self._names]

    def servers(self) -> list[TritonServer]:
        """Each one once, however many names lead to it."""
        found: dict[str, TritonServer] = {}
        for name in self._names:
            found |= name.servers
        return list(found.values())

    def versions_in_use(self, model: str) -> set[int]:
        """Of every release that is open in this process, including one whose last films are draining."""
        with self._runners_lock:
            graphs = [graph for runner in self._runners for graph in runner.graphs.values()]
        return {graph.version for graph in graphs if graph.name == model}
