"""Whether one Triton server can run one release's graphs."""

import logging
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future

import grpc

from lungate.errors import BackendError, LungateError, ReleaseError
from lungate.inference import selfcheck
from lungate.inference.backend import Call, Graph, Outputs
from lungate.inference.background import in_background
from lungate.inference.batches import make_batches, split_outputs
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
        self.wants_batches = False
        self._graphs = {graph.sha256: graph for graph in graphs}
        self._versions_in_use = versions_in_use
        self._batch_sizes: dict[str, Sequence[int]] = {}  # by checksum
        self._failures = 0
        self._retry_at = 0.0
        self._checking: Future[None] | None = None

    def run(self, calls: Sequence[Call], headers: Mapping[str, str]) -> list[Outputs]:
        batches = make_batches(calls, self._batch_sizes)
        requests = [(self._graphs[batch.sha256], batch) for batch in batches]
        return split_outputs(batches, self.server.infer(requests, headers))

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
        for graph in self._graphs.values():
            if not self.server.has(graph):
                self.ready = False
                self.server.load(graph, self._versions_in_use(graph.name))
        if self.suspect or not self.ready:
            self._read_batch_sizes()
            for graph in self._graphs.values():
                (outputs,) = self.run([Call(graph.sha256, selfcheck.phantom(graph.input_shape), graph.self_check)], {})
                selfcheck.check(graph, outputs)
            self.ready, self.suspect = True, False

    def _read_batch_sizes(self) -> None:
        """A model whose config warms up batches gets only those sizes. Any other takes every size up to its limit."""
        wants_batches = False
        for sha256, graph in self._graphs.items():
            config = self.server.config(graph.name)
            warmed = [warm_up.batch_size for warm_up in config.model_warmup]
            if max(warmed, default=1) > 1:
                self._batch_sizes[sha256], wants_batches = warmed, True
            else:
                self._batch_sizes[sha256] = range(1, max(1, config.max_batch_size) + 1)
        self.wants_batches = wants_batches

    def _take_out(self, error: Exception) -> None:
        self.ready = False
        kind = ReleaseError if isinstance(error, ReleaseError) else BackendError
        problem = kind(f"Triton at {self.server.address} cannot serve the release: {cause(error)}")
        if type(problem) is not type(self.problem):
            log.warning("%s", problem)
        self.problem = problem
