"""Standing behind a reverse proxy. Nothing on the page reads the Host header, so a proxy may rewrite it."""

import logging
from collections.abc import Iterable
from ipaddress import ip_address
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from lungate_gateway.observability.logs import fields
from lungate_gateway.web.config import WebSettings

log = logging.getLogger(__name__)


class BehindProxy:
    """Werkzeug's ProxyFix believes anyone who sends the headers. This believes only the proxies that are named."""

    def __init__(self, app: WSGIApplication, settings: WebSettings) -> None:
        self._app, self._proxies = app, settings.proxies
        self._prefix = (settings.url.path or "").rstrip("/") if settings.url else ""
        self._warned = False

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        peer = environ.get("REMOTE_ADDR", "")
        forwarded = [hop.strip() for hop in environ.get("HTTP_X_FORWARDED_FOR", "").split(",") if hop.strip()]
        if self._is_proxy(peer):
            if environ.get("HTTP_X_FORWARDED_PROTO") == "https":
                environ["wsgi.url_scheme"] = "https"
            # Each proxy adds its caller at the end. Whatever stands before the first stranger, that stranger wrote.
            while forwarded and self._is_proxy(environ["REMOTE_ADDR"]):
                environ["REMOTE_ADDR"] = forwarded.pop()
        elif forwarded and not self._warned:
            self._warned = True
            log.warning(
                "X-Forwarded-For is ignored, unless --trusted-proxies names its sender", extra=fields(peer=peer)
            )

        environ["SCRIPT_NAME"] = self._prefix
        if f"{environ['PATH_INFO']}/".startswith(f"{self._prefix}/"):  # some proxies take it off, and some do not
            environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix(self._prefix) or "/"
        return self._app(environ, start_response)

    def _is_proxy(self, address: str) -> bool:
        try:
            parsed = ip_address(address)
        except ValueError:
            return False
        parsed = getattr(parsed, "ipv4_mapped", None) or parsed
        return any(parsed in network for network in self._proxies)
