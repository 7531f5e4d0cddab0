"""One or more Triton servers over gRPC. A film that fails on one is tried on the next."""

import itertools
import logging
import socket
from collections.abc import Mapping, Sequence
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import service_pb2, service_pb2_grpc

from lungate.arrays import Array
from lungate.channels import Tls, join_address, open_channel
from lungate.errors import BackendError, ReleaseError
from lungate.inference import selfcheck
from lungate.inference.backend import INPUT, Call, Graph, Outputs

log = logging.getLogger(__name__)

LOAD_HEADER = "triton-grpc-protocol-lungate-load"  # for --grpc-restricted-protocol=model-repository:lungate-load=KEY
_INFER_SECONDS, _PROBE_SECONDS, _LOAD_SECONDS = 10, 2, 300


class _Replica:
    def __init__(self, address: str, host: str, tls: Tls | None, load_key: str) -> None:
        self.address = address
        self._stub = service_pb2_grpc.GRPCInferenceServiceStub(open_channel(address, tls, server_name=host))
        self._load_headers = [(LOAD_HEADER, load_key)] if load_key else []

    def infer(self, calls: Sequence[tuple[Graph, Array]], headers: Mapping[str, str]) -> list[Outputs]:
        pending = [self._stub.ModelInfer.future(_request(*call), _INFER_SECONDS, [*headers.items()]) for call in calls]
        try:
            return [_outputs(future.result()) for future in pending]
        finally:
            for future in pending:
                future.cancel()

    def has(self, model: Graph) -> bool:
        request = service_pb2.ModelReadyRequest(name=model.name, version=str(model.version))
        try:
            return self._stub.ModelReady(request, _PROBE_SECONDS).ready
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.NOT_FOUND:
                return False
            raise

    def prepare(self, model: Graph) -> None:
        """Load the model if need be, and prove that this server's copy is the release's."""
        if not self.has(model):
            request = service_pb2.RepositoryModelLoadRequest(model_name=model.name)
            self._stub.RepositoryModelLoad(request, _LOAD_SECONDS, self._load_headers)
        selfcheck.check(model, self.infer([(model, selfcheck.phantom(model.input_shape))], {})[0])


class TritonRunner:
    def __init__(self, backend: "TritonBackend", models: Sequence[Graph]) -> None:
        self._backend, self._models = backend, models
        self._proven: list[_Replica] = []  # replaced whole, never changed, so threads need no lock
        self._turn = itertools.count()
        self.problem: Exception | None = None

    def run(self, calls: Sequence[Call], headers: Mapping[str, str]) -> list[Outputs]:
        graphs = {graph.sha256: graph for graph in self._models}
        requests = [(graphs[sha256], image) for sha256, image in calls]
        replicas, turn = self._proven, next(self._turn)
        for offset in range(len(replicas)):
            replica = replicas[(turn + offset) % len(replicas)]
            try:
                return replica.infer(requests, headers)
            except (grpc.RpcError, ValueError) as error:
                log.warning("Triton at %s failed: %s", replica.address, _cause(error))
                self._proven = [other for other in self._proven if other is not replica]
        raise BackendError("no Triton server can run the release's models")

    def refresh(self) -> bool:
        replicas = self._backend.replicas()
        if replicas:  # while a name does not resolve, the servers that we know carry on
            self._proven = [replica for replica in self._proven if replica in replicas]
        for replica in replicas:
            try:
                if replica in self._proven and all(map(replica.has, self._models)):
                    continue
                self._proven = [other for other in self._proven if other is not replica]
                for model in self._models:
                    replica.prepare(model)
                self._proven = [*self._proven, replica]
            except (grpc.RpcError, ValueError, ReleaseError) as error:
                self._proven = [other for other in self._proven if other is not replica]
                kind = ReleaseError if isinstance(error, ReleaseError) else BackendError
                problem = kind(f"Triton at {replica.address} cannot serve the release: {_cause(error)}")
                if type(problem) is not type(self.problem):
                    log.warning("%s", problem)
                self.problem = problem
        if len(self._proven) == len(replicas):
            self.problem = None
        return bool(self._proven)


class TritonBackend:
    def __init__(self, addresses: Sequence[str], tls: Tls | None = None, load_key: str = "") -> None:
        self._addresses, self._tls, self._load_key = addresses, tls, load_key
        self._replicas: dict[str, _Replica] = {}

    def open(self, models: Sequence[Graph]) -> TritonRunner:
        runner = TritonRunner(self, models)
        if not runner.refresh():
            raise runner.problem or BackendError(f"no address was found for {', '.join(self._addresses)}")
        return runner

    def replicas(self) -> list[_Replica]:
        """One for each address that the names resolve to now, since a name may stand for servers that come and go."""
        found = {}
        for host, _, port in (address.rpartition(":") for address in self._addresses):
            try:
                entries = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
            except socket.gaierror:
                continue
            # One server may have an address of each family.
            for *_, (ip, *_) in [entry for entry in entries if entry[0] == socket.AF_INET] or entries:
                address = join_address(str(ip), port)
                found[address] = self._replicas.get(address) or _Replica(address, host, self._tls, self._load_key)
        self._replicas = found
        return list(found.values())


def _request(model: Graph, image: Any) -> Any:
    request = service_pb2.ModelInferRequest(model_name=model.name, model_version=str(model.version))
    request.inputs.add(name=INPUT, datatype="FP32", shape=[1, *image.shape])
    request.raw_input_contents.append(image.astype("<f4", copy=False).tobytes())
    return request


def _outputs(response: Any) -> Outputs:
    pairs = zip(response.outputs, response.raw_output_contents, strict=True)
    return {output.name: np.frombuffer(raw, "<f4").reshape(output.shape)[0] for output, raw in pairs}


def _cause(error: Exception) -> str:
    return f"{error.code().name}, {error.details()}" if isinstance(error, grpc.RpcError) else str(error)
