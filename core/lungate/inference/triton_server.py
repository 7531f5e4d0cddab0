"""The calls that Lungate makes to one Triton server."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import grpc
import numpy as np
from google.protobuf import json_format, text_format
from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc

from lungate.arrays import Array
from lungate.channels import Tls, open_channel
from lungate.errors import BackendError
from lungate.inference.backend import INPUT, Graph
from lungate.inference.batches import Batch

LOAD_HEADER = "triton-grpc-protocol-lungate-load"  # for --grpc-restricted-protocol=model-repository:lungate-load=KEY
INFER_SECONDS = 10
PROBE_SECONDS = 2
LOAD_SECONDS = 300
FAILURE_THRESHOLD = 3  # probes that must fail in a row before a server counts as down


class LoadError(BackendError):
    """The server answered, and did not load the model."""


class TritonServer:
    """Its methods raise `grpc.RpcError` when the server fails or is late."""

    def __init__(self, address: str, host: str, tls: Tls | None, load_key: str) -> None:
        self.address = address
        self._stub = service_pb2_grpc.GRPCInferenceServiceStub(open_channel(address, tls, server_name=host))
        self._load_headers = [(LOAD_HEADER, load_key)] if load_key else []

    def infer(self, runs: Sequence[tuple[Graph, Batch]], headers: Mapping[str, str]) -> list[dict[str, Array]]:
        """All are sent at once, so that they take one round trip."""
        pending = [self._stub.ModelInfer.future(_request(*run), INFER_SECONDS, [*headers.items()]) for run in runs]
        try:
            return [_outputs(future.result(), batch) for future, (_, batch) in zip(pending, runs, strict=True)]
        except ValueError as error:
            raise BackendError("its outputs do not have the shapes that it states") from error
        finally:
            for future in pending:
                future.cancel()

    def has(self, graph: Graph) -> bool:
        request = service_pb2.ModelReadyRequest(name=graph.name, version=str(graph.version))
        try:
            return self._stub.ModelReady(request, PROBE_SECONDS).ready
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.NOT_FOUND:
                return False
            raise

    def config(self, name: str) -> Any:
        """Of a model that is loaded."""
        return self._stub.ModelConfig(service_pb2.ModelConfigRequest(name=name), PROBE_SECONDS).config

    def serves_plan(self, name: str) -> bool:
        """Whether it has the model loaded, as a TensorRT plan."""
        try:
            return self.config(name).platform == "tensorrt_plan"
        except grpc.RpcError:
            return False

    def load(self, graph: Graph, in_use: Collection[int]) -> None:
        """Load a version of a model beside those that are loaded. `in_use` are the versions that this gateway needs.

        The model's own config asks for every version, and one damaged version then fails them all. In that case the
        config is sent again with a list of versions.
        """
        with suppress(LoadError):
            self._request_load(graph.name)
        if self.has(graph):
            return
        loaded = self._loaded_versions(graph.name)  # they stay: other gateways and draining films may need them
        config = self.config(graph.name) if loaded else _config_on_disk(graph)
        versions = {*loaded, graph.version}
        try:
            self._request_load(graph.name, _with_versions(config, versions))
        except LoadError as error:
            # Triton also reloads a loaded version whose file has changed, and names each version that failed.
            failed = {int(number) for number in re.findall(r"version (\d+) is at UNAVAILABLE", str(error))}
            if not failed or failed.intersection(in_use):
                raise
            self._request_load(graph.name, _with_versions(config, versions - failed))
        if not self.has(graph):
            raise LoadError(f"its repository has no version {graph.version} of {graph.name}")

    def _request_load(self, name: str, config: str = "") -> None:
        request = service_pb2.RepositoryModelLoadRequest(model_name=name)
        if config:
            request.parameters["config"].string_param = config
        call = self._stub.RepositoryModelLoad.future(request, LOAD_SECONDS, self._load_headers)
        try:
            self._wait_while_live(call)
        finally:
            call.cancel()
        if call.code() is not grpc.StatusCode.OK:
            raise LoadError(cause(call))

    def _wait_while_live(self, call: Any) -> None:
        """A load may take minutes, but a server that has frozen is not worth waiting for."""
        failures = 0
        while True:
            with suppress(grpc.FutureTimeoutError):
                call.exception(PROBE_SECONDS / 2)
                return
            try:
                self._stub.ServerLive(service_pb2.ServerLiveRequest(), PROBE_SECONDS)
                failures = 0
            except grpc.RpcError:
                failures += 1
                if failures == FAILURE_THRESHOLD:
                    raise

    def _loaded_versions(self, name: str) -> set[int]:
        try:
            metadata = self._stub.ModelMetadata(service_pb2.ModelMetadataRequest(name=name), PROBE_SECONDS)
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.NOT_FOUND:
                return set()
            raise
        return set(map(int, metadata.versions))


def cause(error: Exception) -> str:
    if isinstance(error, grpc.RpcError):
        return f"{error.code().name}, {error.details()}"
    return str(error)


def _config_on_disk(graph: Graph) -> Any:
    """Triton shows a model's config only once it is loaded, so this is the one in the gateway's repository."""
    file = graph.file.parents[1] / "config.pbtxt"
    try:
        return text_format.Parse(file.read_text("utf-8-sig"), model_config_pb2.ModelConfig())
    except (OSError, ValueError, text_format.ParseError) as error:
        raise LoadError(f"{file} cannot be read: {error}") from error


def _with_versions(config: Any, versions: Collection[int]) -> str:
    config.version_policy.specific.versions[:] = sorted(versions)
    return json_format.MessageToJson(config, preserving_proto_field_name=True)


def _request(graph: Graph, batch: Batch) -> Any:
    request = service_pb2.ModelInferRequest(model_name=graph.name, model_version=str(graph.version))
    request.inputs.add(name=INPUT, datatype="FP32", shape=batch.images.shape)
    request.raw_input_contents.append(batch.images.astype("<f4", copy=False).tobytes())
    for name in batch.outputs:
        request.outputs.add(name=name)
    return request


def _outputs(response: Any, batch: Batch) -> dict[str, Array]:
    pairs = zip(response.outputs, response.raw_output_contents, strict=True)
    return {out.name: np.frombuffer(raw, "<f4").reshape(len(batch.images), *out.shape[1:]) for out, raw in pairs}
