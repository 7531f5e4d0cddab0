"""The web page's settings."""

from pathlib import Path
from typing import Self

from pydantic import FilePath, model_validator

from lungate.channels import is_loopback
from lungate_gateway.config import ClientSettings
from lungate_gateway.settings import Address, Port


class WebSettings(ClientSettings):
    port: Port = 8080
    """For the page. 0 picks a free one."""
    state: Path = Path("lungate-web")
    """The folder of the accounts. No film is kept there or anywhere."""
    smtp: Address | None = None
    """E-mail each result through this server, as HOST:PORT. Off loopback it must offer TLS."""
    smtp_from: str = ""
    """The sender's address."""
    smtp_user: str = ""
    """The name to sign in to it with."""
    smtp_password_file: FilePath | None = None
    """A file that holds the password."""

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if not is_loopback(self.host) and not self.tls_cert:
            raise ValueError("off loopback the page needs --tls-cert and --tls-key")
        if self.smtp and not self.smtp_from:
            raise ValueError("--smtp needs --smtp-from")
        if bool(self.smtp_user) != bool(self.smtp_password_file):
            raise ValueError("--smtp-user and --smtp-password-file go together")
        return self
