"""The gateway's settings."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import DirectoryPath, FilePath, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from lungate.channels import Tls, is_loopback
from lungate.client import Client, connect
from lungate.wire import DEFAULT_PORT
from lungate_gateway.settings import Address, Commas, Port, Settings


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


class GatewaySettings(ListenSettings):
    port: Port = DEFAULT_PORT
    """For gRPC. 0 picks a free one."""
    metrics_port: Port = 9464
    """For /metrics, /healthz and /readyz. 0 picks a free one."""
    repository: DirectoryPath | None = None
    """The model repository to follow. [default: the starter]"""
    client_ca: FilePath | None = None
    """Callers need a certificate that this authority signed."""
    tokens: FilePath | None = None
    """Callers need a token from this file, which has a NAME:TOKEN on each line."""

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

    workers: PositiveInt | None = None
    """How many films are decoded at once. [default: the cores that the container may use]"""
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
        if bool(self.triton_cert) != bool(self.triton_key) or (self.triton_cert and not self.triton_ca):
            raise ValueError("--triton-cert needs --triton-key and --triton-ca")
        return self

    @property
    def triton_tls(self) -> Tls | None:
        return Tls(self.triton_ca, self.triton_cert, self.triton_key) if self.triton_ca else None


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
