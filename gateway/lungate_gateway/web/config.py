"""The web page's settings."""

from datetime import datetime, timedelta
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import Field, FilePath, HttpUrl, IPvAnyNetwork, PositiveFloat, field_validator, model_validator

from lungate.channels import is_loopback
from lungate_gateway.config import ClientSettings
from lungate_gateway.settings import Address, Commas, Port


class WebSettings(ClientSettings):
    port: Port = 8080
    """For the page. 0 picks a free one."""
    url: HttpUrl | None = None
    """The address at which people open the page. Links in e-mails are made from it."""
    trusted_proxies: Annotated[tuple[IPvAnyNetwork, ...], Commas] = ()
    """The addresses or networks, besides 127.0.0.1 and ::1, whose X-Forwarded-For and -Proto are believed."""
    state: Path = Path("lungate-web")
    """The folder of the accounts and cases."""
    keep_days: Annotated[float, Field(gt=0, le=36500)] = 7
    """How long a case is kept, with its pictures."""
    timezone: ZoneInfo | None = None
    """For the times of cases, such as Europe/Berlin. The default is this machine's."""
    contact: str = "the person who runs this page"
    """Whom people should ask for approval or help, such as "Radiology IT, on extension 4100"."""
    timeout_seconds: PositiveFloat = 20
    """How long to wait for the gateway, or for an answer from the mail server."""
    smtp: Address | None = None
    """Send results and reset links through this mail server, as HOST:PORT. Off loopback it must offer TLS."""
    smtp_from: str = ""
    """The sender's address."""
    smtp_user: str = ""
    """The name to sign in to the mail server with."""
    smtp_password_file: FilePath | None = None
    """A file that holds the password."""
    smtp_ca: FilePath | None = None
    """The authority that signed the mail server's certificate, if it is no public one."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.username or url.query or url.fragment):
            raise ValueError("give only a scheme, a host and perhaps a path, such as https://clinic.example/lungate")
        return url

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if not is_loopback(self.host) and not self.tls_cert:
            raise ValueError("off loopback the page needs --tls-cert and --tls-key")
        if self.smtp and not self.smtp_from:
            raise ValueError("--smtp needs --smtp-from")
        if bool(self.smtp_user) != bool(self.smtp_password_file):
            raise ValueError("--smtp-user and --smtp-password-file go together")
        return self

    @property
    def keep(self) -> timedelta:
        return timedelta(days=self.keep_days)

    @property
    def proxies(self) -> tuple[IPvAnyNetwork, ...]:
        return ip_network("127.0.0.1"), ip_network("::1"), *self.trusted_proxies

    def link(self, path: str) -> str:
        """Never from a request's Host header, which its sender chooses. Without `url`, it is the path alone."""
        return str(self.url or "").rstrip("/") + path

    def local_time(self, moment: datetime) -> str:
        local = moment.astimezone(self.timezone)
        return f"{local.day} {local:%b %Y, %H:%M %Z}"
