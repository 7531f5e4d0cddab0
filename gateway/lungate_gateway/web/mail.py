"""Sending e-mail, on threads of its own, so that no page waits for the mail server."""

import asyncio
import logging
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr
from ipaddress import ip_address
from typing import NamedTuple, Self

import aiosmtplib

from lungate.channels import is_loopback
from lungate_gateway.observability.logs import fields
from lungate_gateway.web.config import WebSettings

log = logging.getLogger(__name__)

_IMPLICIT_TLS_PORT = 465


class Letter(NamedTuple):
    subject: str
    text: str


class Mailer:
    def __init__(self, settings: WebSettings) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(8, "mail")

    def in_background(self, work: Callable[..., None], *arguments: object) -> None:
        def run() -> None:
            try:
                work(*arguments)
            except Exception:
                log.exception("a step of sending an e-mail failed")

        self._threads.submit(run)

    def send(self, to: str, letter: Letter) -> bool:
        """Whether the mail server took it. If not, the log has the cause."""
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = self._settings.smtp_from, to, letter.subject
        message["Date"], message["Auto-Submitted"] = formatdate(), "auto-generated"
        message["Message-ID"] = make_msgid(domain=parseaddr(self._settings.smtp_from)[1].rpartition("@")[2])
        message.set_content(letter.text, cte="7bit" if letter.text.isascii() else "quoted-printable")
        try:
            self._deliver(message)
        except (OSError, ValueError, aiosmtplib.SMTPException) as error:
            # The text of a UnicodeError would quote a byte of the password.
            cause = "the password file is not UTF-8" if isinstance(error, UnicodeError) else str(error)
            log.error("the e-mail was not sent", extra=fields(subject=letter.subject, account=to, cause=cause))
            return False
        return True

    def _deliver(self, message: EmailMessage) -> None:
        settings = self._settings
        assert settings.smtp
        name, _, number = settings.smtp.rpartition(":")
        host, port = name.strip("[]"), int(number)
        # A relay on this machine seldom has a certificate that could be checked.
        needs_tls = bool(settings.smtp_ca) or not is_loopback(host)
        password_file = settings.smtp_password_file
        with socket.create_connection((host, port), settings.timeout_seconds) as connection:
            sending = aiosmtplib.send(
                message,
                sock=connection,
                hostname=host,
                local_hostname=self._own_name(connection),
                use_tls=port == _IMPLICIT_TLS_PORT,
                start_tls=needs_tls and port != _IMPLICIT_TLS_PORT,
                cert_bundle=str(settings.smtp_ca) if settings.smtp_ca else None,
                username=settings.smtp_user or None,
                password=password_file.read_text("utf-8-sig").strip() if password_file else None,
                timeout=settings.timeout_seconds,
            )
            asyncio.run(sending)

    def _own_name(self, connection: socket.socket) -> str:
        """For EHLO, which takes a full domain name, or else an address in brackets (RFC 5321, section 4.1.4)."""
        host = self._settings.url.host if self._settings.url else None
        if host and "." in host and host[-1].isalpha():
            return host
        address = ip_address(connection.getsockname()[0])
        return f"[IPv6:{address}]" if address.version == 6 else f"[{address}]"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)
