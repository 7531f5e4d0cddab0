"""The gateway's settings."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import DirectoryPath, FilePath, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from lungate.channels import Tls, is_loopback
from lungate.client import Client, connect
from lungate.machine import cores
from lungate.wire import DEFAULT_PORT
from lungate_gateway.settings import Address, Commas, Port, Settings

if TYPE_CHECKING:
    from lungate.inference.backend import Backend

_CUDA_WORKERS = 4  # each holds its own copy of the models on the GPU, and they take turns on it


class ListenSettings(Settings):
    """What the gateway and both fronts share."""

    host: str = "127.0.0.1"
    """The address to listen on."""
    tls_cert: FilePath | None = None
    """Our certificate chain, as PEM."""
    tls_key: FilePath | None = None
    """Its key."""

    @model_validator(mode="after")
    def _pair(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("--tls-cert and --tls-key go together")
        return self

    @property
    def certificates(self) -> dict[str, Path]:
        return {name: file for name, file in self if file and name.endswith(("_cert", "_ca"))}


class EngineSettings(Settings):
    """Where the models run. The gateway and `lungate doctor` share these."""

    repository: DirectoryPath | None = None
    """The model repository. [default: the starter]"""
    workers: PositiveInt | None = None
    """How many processes decode films, and how many examine them. [default: one for each core; with cuda, 4 examine]"""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where ONNX Runtime runs the models, if Triton does not: cpu, or cuda for an NVIDIA GPU."""

    triton: Annotated[tuple[Address, ...], Commas] = ()
    """Run the models on these Triton servers, as HOST:PORT,... A name may stand for several."""
    triton_ca: FilePath | None = None
    """Use TLS to Triton, and trust this authority."""
    triton_cert: FilePath | None = None
    """Our client certificate for Triton."""
    triton_key: FilePath | None = None
    """Its key."""
    triton_load_key: FilePath | None = None
    """A file with the credential that lets us have Triton load a model."""

    @model_validator(mode="after")
    def _one_backend(self) -> Self:
        if bool(self.triton_cert) != bool(self.triton_key) or (self.triton_cert and not self.triton_ca):
            raise ValueError("--triton-cert needs --triton-key and --triton-ca")
        if self.triton and self.device != "cpu":
            raise ValueError("with --triton, the models' configs choose the device: leave out --device")
        return self

    @property
    def triton_tls(self) -> Tls | None:
        return Tls(self.triton_ca, self.triton_cert, self.triton_key) if self.triton_ca else None

    @property
    def decoder_count(self) -> int:
        return self.workers or cores()

    @property
    def worker_count(self) -> int:
        if self.device == "cuda" and not self.workers:
            return min(cores(), _CUDA_WORKERS)
        return self.decoder_count

    def backend(self) -> Callable[[], Backend]:
        """What each worker process calls, to make a backend of its own."""
        if self.triton:
            from lungate.inference.triton import TritonBackend

            key = self.triton_load_key.read_text("utf-8-sig").strip() if self.triton_load_key else ""
            return partial(TritonBackend, self.triton, self.triton_tls, key)
        from lungate.inference.local import LocalBackend

        return partial(LocalBackend, cuda=self.device == "cuda")


class GatewaySettings(EngineSettings, ListenSettings):
    port: Port = DEFAULT_PORT
    """For gRPC. 0 picks a free one."""
    metrics_port: Port = 9464
    """For /metrics, /healthz and /readyz. 0 picks a free one."""
    client_ca: FilePath | None = None
    """Callers need a certificate that this authority signed."""
    tokens: FilePath | None = None
    """Callers need a token from this file, which has a NAME:TOKEN on each line."""

    max_requests: PositiveInt = 128
    """Calls of one film each that may be open at once. More are refused."""
    max_streams: PositiveInt = 8
    """Streaming calls that may be open at once."""
    max_megabytes: PositiveInt = 256
    """Of files held in memory. Further films wait unread."""
    upload_seconds: PositiveFloat = 30
    """How long a caller may take to send one file."""
    linger_seconds: NonNegativeFloat = 0
    """How long to go on taking calls after SIGTERM, while load balancers notice."""
    drain_seconds: NonNegativeFloat = 25
    """How long calls then get to finish."""
    otlp_endpoint: str = ""
    """Send OpenTelemetry traces to this gRPC collector, such as https://collector:4317."""

    @model_validator(mode="after")
    def _locked(self) -> Self:
        if self.client_ca and not self.tls_cert:
            raise ValueError("--client-ca needs --tls-cert and --tls-key")
        if not is_loopback(self.host) and not (self.tls_cert and (self.client_ca or self.tokens)):
            raise ValueError("off loopback the gateway needs --tls-cert and --tls-key, and --client-ca or --tokens")
        return self


class ClientSettings(ListenSettings):
    """For the PACS bridge and the web page, which call a gateway."""

    server: Address = f"127.0.0.1:{DEFAULT_PORT}"
    """The gateway, as HOST:PORT."""
    server_ca: FilePath | None = None
    """The authority that signed the gateway's certificate."""
    server_cert: FilePath | None = None
    """Our client certificate for the gateway."""
    server_key: FilePath | None = None
    """Its key."""
    server_token_file: FilePath | None = None
    """A file that holds our token for the gateway."""

    def client(self) -> Client:
        return connect(self.server, self.server_ca, self.server_cert, self.server_key, self.server_token_file)
