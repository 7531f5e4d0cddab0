"""Connections that say nothing, or stop half-way, must not hold up the page."""

import http.client
import re
import socket
import ssl
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import trustme

from tests.kit.certificates import issue
from tests.kit.processes import Service

HALF_A_FORM = (
    b"POST /sign-in HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-www-form-urlencoded\r\n"
    b"Content-Length: 99\r\n\r\nemail="
)
HALF_A_HANDSHAKE = b"\x16\x03\x01\x02\x00\x01"


@pytest.mark.parametrize("secure", [False, True])
def test_the_page_answers_past_idle_and_stalled_connections(tmp_path, secure):
    files = issue(tmp_path, "web", trustme.CA())
    tls = ssl.create_default_context(cafile=files.authority)
    flags = ["--tls-cert", files.certificate, "--tls-key", files.key] if secure else []
    with Service("web", "--state", tmp_path / "state", *flags) as web, ExitStack() as connections:

        def connect():
            return connections.enter_context(socket.create_connection(("127.0.0.1", web.port), 10))

        def connect_as_a_browser():
            if secure:
                return connections.enter_context(tls.wrap_socket(connect(), server_hostname="127.0.0.1"))
            return connect()

        for _ in range(110):  # more than the server has threads
            connect()
            connect_as_a_browser()
            if secure:
                connect().sendall(HALF_A_HANDSHAKE)
        for _ in range(10):
            connect_as_a_browser().sendall(b"GET /sign")
            connect_as_a_browser().sendall(HALF_A_FORM)

        with closing(http.client.HTTPConnection("127.0.0.1", web.port)) as visitor:
            visitor.sock = connect_as_a_browser()
            for _ in range(2):  # the second request reuses the connection
                visitor.request("GET", "/sign-in")
                assert b"Password" in visitor.getresponse().read()


def test_a_body_that_the_page_never_reads_is_not_held_in_memory(tmp_path):
    """Such as an upload after the session has ended, which is answered with the way to sign in."""
    with Service("web", "--state", tmp_path) as web:
        status = Path(f"/proc/{web.process.pid}/status")

        def peak_megabytes():
            return int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) / 1024

        before, connection = peak_megabytes(), http.client.HTTPConnection(web.address)
        connection.request("POST", "/", [bytes(2**20)] * 200, {"Content-Length": str(200 * 2**20)})
        assert connection.getresponse().status == 302
        assert peak_megabytes() - before < 50
