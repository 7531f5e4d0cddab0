"""Whether one Triton server can run one release's graphs."""

import logging
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future

import grpc

from lungate.errors import BackendError, LungateError, ReleaseError
from lungate.inference import selfcheck
from lungate.inference.backend import Graph
from lungate.inference.background import in_background
from lungate.inference.triton_server import FAILURE_THRESHOLD, LoadError, TritonServer, cause

log = logging.getLogger(__name__)

_RELOAD_SECONDS = 3  # after a failed load, since each try costs the server cores


class Replica:
    """Checked on a thread of its own, so that a server that hangs delays no other."""

    def __init__(
        self, server: TritonServer, graphs: Sequence[Graph], versions_in_use: Callable[[str], Collection[int]]
    ) -> None:
        self.server = server
        self.ready = False  # it passed the self-checks, and has not been found down since
        self.suspect = False  # its last call failed, so it gets films only when no other server takes them
        self.problem: LungateError | None = None
        self._graphs, self._versions_in_use = graphs, versions_in_use
        self._failures = 0
        self._retry_at = 0.0
        self._checking: Future[None] | None = None

    def check(self) -> Future[None]:
        """Start a check, unless one is under way or must wait."""
        if self._checking is None or (self._checking.done() and time.monotonic() >= self._retry_at):
            self._checking = in_background(self._check)
        return self._checking

    def _check(self) -> None:
        try:
            self._prepare()
        except (LoadError, ReleaseError) as error:
            self._retry_at = time.monotonic() + _RELOAD_SECONDS
            self._take_out(error)
        except (grpc.RpcError, BackendError) as error:
            self.suspect = True
            self._failures += 1
            if not self.ready or self._failures >= FAILURE_THRESHOLD:
                self._take_out(error)
        except Exception as error:  # on this thread nobody else would see it
            log.exception("the check of a Triton server failed")
            self._take_out(error)
        else:
            if self.problem:
                log.info("Triton at %s serves the release again", self.server.address)
            self._failures, self.problem = 0, None

    def _prepare(self) -> None:
        """Load what is missing. After any doubt, prove that the server's graphs are the release's."""
        for graph in self._graphs:
            if not self.server.has(graph):
                self.ready = False
                self.server.load(graph, self._versions_in_use(graph.name))
        if self.suspect or not self.ready:
            for graph in self._graphs:
                (outputs,) = self.server.infer([(graph, selfcheck.phantom(graph.input_shape))], {})
                selfcheck.check(graph, outputs)
            self.ready, self.suspect = True, False

    def _take_out(self, error: Exception) -> None:
        self.ready = False
        kind = ReleaseError if isinstance(error, ReleaseError) else BackendError
        problem = kind(f"Triton at {self.server.address} cannot serve the release: {cause(error)}")
        if type(problem) is not type(self.problem):
            log.warning("%s", problem)
        self.problem = problem
