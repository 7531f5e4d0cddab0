"""The bridge's settings."""

import ssl
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, FilePath, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from lungate_gateway.config import ClientSettings
from lungate_gateway.settings import Commas, Port

_TITLE = r"[ -\[\]-~]{1,16}"
Title = Annotated[str, Field(pattern=f"^{_TITLE}$")]


class BridgeSettings(ClientSettings):
    port: Port = 11112
    """For DICOM. 0 picks a free one."""
    metrics_port: Port = 9465
    """For /metrics, /healthz and /readyz."""
    state: Path = Path("lungate-pacs")
    """The folder of the queue. It holds films until their results are delivered."""
    ae_title: Title = "LUNGATE"
    """Our AE title."""
    callers: Annotated[tuple[Title, ...], Commas] = ()
    """The AE titles that may send to us, as TITLE,..."""
    client_ca: FilePath | None = None
    """Senders need a certificate that this authority signed."""
    destination: str = Field("", pattern=rf"^({_TITLE}@\S+:\d{{1,5}})?$")
    """Where results go, as TITLE@HOST:PORT. Without it they are only recorded."""
    destination_ca: FilePath | None = None
    """Use TLS to the destination, and trust this authority."""
    max_study_days: NonNegativeInt = 7
    """A film whose dates are all older is dropped as a prefetched prior. 0 screens every film."""
    max_films: PositiveInt = 10_000
    """Films that the queue may hold. More are refused, so the sender keeps them."""
    min_free_megabytes: NonNegativeInt = 256
    """Of disk to leave free, so that the films already taken can be finished."""
    max_retry_seconds: PositiveFloat = 60
    """The longest wait between tries."""
    give_up_hours: PositiveFloat = 72
    """After this long a film is marked as failed, and kept for an operator."""

    @model_validator(mode="after")
    def _authority_needs_tls(self) -> Self:
        if self.client_ca and not self.tls_cert:
            raise ValueError("--client-ca needs --tls-cert and --tls-key")
        return self

    def listening_tls(self) -> ssl.SSLContext | None:
        return self._tls(ssl.PROTOCOL_TLS_SERVER, self.client_ca) if self.tls_cert else None

    def destination_tls(self) -> ssl.SSLContext | None:
        return self._tls(ssl.PROTOCOL_TLS_CLIENT, self.destination_ca) if self.destination_ca else None

    def _tls(self, protocol: int, authority: Path | None) -> ssl.SSLContext:
        context = ssl.SSLContext(protocol)
        if authority:
            context.load_verify_locations(authority)
            context.verify_mode = ssl.CERT_REQUIRED
        if self.tls_cert:
            context.load_cert_chain(self.tls_cert, self.tls_key)
        return context
