"""The page's HTTP server, on which a silent connection holds up nobody.

Cheroot shakes hands in its accept loop, and gives each new connection a thread at once. Here a connection waits in
Cheroot's selector, which costs no thread, until it has finished its handshake and begun a request.
"""

import socket
import ssl
from typing import Any

from cheroot import wsgi
from cheroot.server import HTTPConnection, HTTPRequest
from cheroot.ssl.builtin import BuiltinSSLAdapter
from flask import Flask

from lungate.errors import LungateError
from lungate_gateway.web.config import WebSettings

# A request that stalls half-way does hold a thread until the timeout, so there are many. The work that needs much
# memory, which is uploads and password hashes, has lower limits of its own.
_THREADS = 100
_TIMEOUT_SECONDS = 30


class _DeferredHandshake(BuiltinSSLAdapter):
    def wrap(self, sock: socket.socket) -> tuple[ssl.SSLSocket, dict[str, str]]:
        wrapped = self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        return wrapped, {"wsgi.url_scheme": "https", "HTTPS": "on"}


class _Request(HTTPRequest):
    def send_headers(self) -> None:
        """Cheroot reads what is left of a body in one piece, whatever its size. After a 413 it hangs up instead."""
        if int(self.status[:3]) != 413:
            while getattr(self.rfile, "remaining", 0) > 0 and self.rfile.read(2**16):
                pass
        super().send_headers()


class _Connection(HTTPConnection):
    RequestHandlerClass = _Request
    _shaken_hands = False

    def communicate(self) -> bool:
        """Cheroot calls this when there is something to read. True keeps the connection open."""
        if self._shaken_hands or not isinstance(self.socket, ssl.SSLSocket):
            return super().communicate()
        self.socket.setblocking(False)
        try:
            self.socket.do_handshake()
        except ssl.SSLWantReadError:
            return True
        except OSError:
            return False
        self.socket.settimeout(_TIMEOUT_SECONDS)
        self._shaken_hands = True
        return True


class _Server(wsgi.Server):
    ConnectionClass = _Connection
    keep_alive_conn_limit = 1000  # this counts every waiting connection, and those are cheap

    def process_conn(self, conn: Any) -> None:
        if conn.last_used is None:  # it has only just been accepted
            self.put_conn(conn)
        else:
            super().process_conn(conn)


def listen(settings: WebSettings, app: Flask) -> wsgi.Server:
    """A server that is bound to its port, and ready for `serve`."""
    address = settings.host, settings.port
    server = _Server(address, app, _THREADS, "lungate", request_queue_size=64, timeout=_TIMEOUT_SECONDS)
    server.max_request_header_size = 2**16
    try:
        if settings.tls_cert:
            server.ssl_adapter = _DeferredHandshake(str(settings.tls_cert), str(settings.tls_key))
        server.prepare()
    except OSError as error:
        raise LungateError(f"cannot listen on {settings.host} port {settings.port}: {error}") from error
    return server
