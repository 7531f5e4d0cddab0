"""A real SMTP server on loopback."""

import email
import email.policy
import re
import ssl

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.kit.processes import free_port, until

SENDER = "lungate@clinic.test"
_FULL_NAME = re.compile(r"\[[\d.]+\]|[a-z0-9-]+(\.[a-z0-9-]+)+")


class Mailbox:
    """With `tls` it insists on STARTTLS, or on port 465 speaks TLS from the start. With `login` it insists on that."""

    def __init__(self, *, port=None, tls=None, login=None):
        port = port or free_port()
        self.mail, self.greetings, self.refusing, self._login = [], [], False, login
        self.address, options = f"127.0.0.1:{port}", {}
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls.certificate, tls.key)
            if port == 465:
                options = {"ssl_context": context, "auth_require_tls": False}  # by which aiosmtpd means STARTTLS
            else:
                options = {"tls_context": context, "require_starttls": True}
        if login:
            options |= {"authenticator": self._authenticate, "auth_required": True}
        self._server = Controller(self, "127.0.0.1", port, server_hostname="relay.test", **options)

    @property
    def settings(self):
        return {"smtp": self.address, "smtp_from": SENDER}

    @property
    def flags(self):
        return ["--smtp", self.address, "--smtp-from", SENDER]

    def wait_for(self, count=1):
        until(lambda: len(self.mail) >= count)
        return self.mail[count - 1]

    def _authenticate(self, server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login.decode(), given.password.decode()) == self._login, handled=False)

    async def handle_MAIL(self, server, session, envelope, address, options):
        """As real relays do, it refuses a client that calls itself by no full name, such as `localhost`."""
        self.greetings.append(session.host_name)
        if not _FULL_NAME.fullmatch(session.host_name):
            return "504 Helo command rejected: need fully-qualified hostname"
        envelope.mail_from = address
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.refusing:
            return "451 Try again later"
        self.mail.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()
