"""Plain HTTP beside a service: /metrics for Prometheus, /healthz and /readyz for Kubernetes."""

import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, disable_created_metrics, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from lungate.errors import LungateError


class _Quiet(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def serve_probes(host: str, port: int, registry: CollectorRegistry, ready: Callable[[], bool]) -> Iterator[int]:
    """Yields the port."""
    disable_created_metrics()
    metrics = make_wsgi_app(registry)

    def application(environment: dict[str, Any], start: Any) -> Iterable[bytes]:
        path = environment["PATH_INFO"]
        if path == "/metrics":
            return metrics(environment, start)
        if path not in ("/healthz", "/readyz"):  # a probe with a mistyped path must not pass
            status, text = "404 Not Found", b"the paths are /metrics, /healthz and /readyz\n"
        elif path == "/readyz" and not ready():
            status, text = "503 Service Unavailable", b"not ready\n"
        else:
            status, text = "200 OK", b"ok\n"
        start(status, [("Content-Type", "text/plain")])
        return [text]

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def server_bind(self) -> None:  # the inherited one asks DNS for our own name
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.socket.bind(self.server_address)
            self.server_name, self.server_port = self.socket.getsockname()[:2]
            self.setup_environ()

    try:
        server = make_server(host.strip("[]"), port, application, Server, _Quiet)
    except OSError as error:
        raise LungateError(f"cannot serve metrics on {host} port {port}: {error.strerror}") from error
    threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()
