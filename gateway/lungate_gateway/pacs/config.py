"""The bridge's settings."""

import ssl
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, FilePath, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from lungate_gateway.config import ClientSettings
from lungate_gateway.pacs.destinations import TITLE, Destination
from lungate_gateway.pacs.queue.retries import Retries
from lungate_gateway.settings import Commas, Port

Title = Annotated[str, Field(pattern=f"^{TITLE}$")]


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
    destination: Annotated[tuple[str, ...], Commas] = ()
    """Where results go, as TITLE@HOST:PORT,... Add =report+picture+outline+rejection, or a part of it, to choose."""
    destination_ca: FilePath | None = None
    """Use TLS to the destinations, and trust this authority."""
    hl7: str = Field("", pattern=r"^(\S+:\d{1,5})?$")
    """Also send each result as an HL7 ORU^R01 message over MLLP, to HOST:PORT."""
    hl7_ca: FilePath | None = None
    """Use TLS to the HL7 receiver, and trust this authority."""
    settle_seconds: NonNegativeFloat = 10
    """A study is screened once no film of it has come for this long."""
    keep_days: NonNegativeFloat = 400
    """A finished study's record is deleted this long after its last film came. 0 keeps it for ever."""
    key_file: Path | None = None
    """The secret key of the records' hashes. It is made if it is missing. [default: `key` in the state folder]"""
    max_study_days: NonNegativeInt = 7
    """A film whose dates are all older is dropped as a prefetched prior. 0 screens every film."""
    max_films: PositiveInt = 10_000
    """Films that the queue may hold. More are refused, so the sender keeps them."""
    min_free_megabytes: NonNegativeInt = 256
    """Of disk to leave free, so that the films already taken can be finished."""
    max_retry_seconds: PositiveFloat = 60
    """The longest wait between tries."""
    give_up_hours: PositiveFloat = 72
    """After this long a study is marked as failed, and kept for an operator."""

    @model_validator(mode="after")
    def _authority_needs_tls(self) -> Self:
        if self.client_ca and not self.tls_cert:
            raise ValueError("--client-ca needs --tls-cert and --tls-key")
        return self

    @model_validator(mode="after")
    def _destinations_are_sound(self) -> Self:
        names = [destination.name for destination in self.destinations]
        if len(set(names)) < len(names):
            raise ValueError("--destination names one destination twice")
        if any(not 0 < destination.port < 2**16 for destination in self.destinations):
            raise ValueError("a destination's port must be from 1 to 65535")
        return self

    @property
    def destinations(self) -> list[Destination]:
        """With none, results are only recorded."""
        return [*map(Destination.dicom, self.destination), *([Destination.hl7(self.hl7)] if self.hl7 else [])]

    @property
    def key_path(self) -> Path:
        return self.key_file or self.state / "key"

    @property
    def retries(self) -> Retries:
        return Retries(self.max_retry_seconds, 3600 * self.give_up_hours)

    def listening_tls(self) -> ssl.SSLContext | None:
        return self._tls(ssl.PROTOCOL_TLS_SERVER, self.client_ca) if self.tls_cert else None

    def destination_tls(self) -> ssl.SSLContext | None:
        return self._tls(ssl.PROTOCOL_TLS_CLIENT, self.destination_ca) if self.destination_ca else None

    def hl7_tls(self) -> ssl.SSLContext | None:
        return self._tls(ssl.PROTOCOL_TLS_CLIENT, self.hl7_ca) if self.hl7_ca else None

    def _tls(self, protocol: int, authority: Path | None) -> ssl.SSLContext:
        context = ssl.SSLContext(protocol)
        if authority:
            context.load_verify_locations(authority)
            context.verify_mode = ssl.CERT_REQUIRED
        if self.tls_cert:
            context.load_cert_chain(self.tls_cert, self.tls_key)
        return context
