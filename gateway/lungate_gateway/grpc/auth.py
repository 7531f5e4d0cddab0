"""Who is calling. TLS checks client certificates; this checks tokens, on every call but health."""

import hashlib
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any

import grpc

from lungate.errors import LungateError
from lungate_gateway.config import GatewaySettings

_SHORTEST = 16


class Tokens:
    def __init__(self, file: Path) -> None:
        self._names: dict[bytes, str] = {}  # by digest, so that a look-up's time says nothing of a token
        for number, line in enumerate(file.read_text("utf-8-sig").splitlines(), 1):
            name, _, token = (part.strip() for part in line.partition(":"))
            if line.strip() and not name.startswith("#"):
                if not name or len(token) < _SHORTEST or _digest(token) in self._names:
                    rule = f"expected NAME:TOKEN, with a token of its own of at least {_SHORTEST} characters"
                    raise LungateError(f"{file}, line {number}: {rule}")
                self._names[_digest(token)] = name
        if not self._names:
            raise LungateError(f"{file} holds no tokens")

    def owner(self, metadata: Iterable[Any] | None) -> str | None:
        scheme, _, token = str(dict(metadata or ()).get("authorization", "")).partition(" ")
        return self._names.get(_digest(token.strip())) if scheme.lower() == "bearer" else None


class RequireToken(grpc.aio.ServerInterceptor):
    def __init__(self, tokens: Tokens, on_refusal: Callable[[], None]) -> None:
        self._tokens, self._on_refusal = tokens, on_refusal

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any) -> Any:
        call = handler_call_details
        if call.method.startswith("/grpc.health.v1.Health/") or self._tokens.owner(call.invocation_metadata):
            return await continuation(call)
        return grpc.stream_stream_rpc_method_handler(self._refuse)  # this kind of handler reads no upload

    async def _refuse(self, _: Any, context: Any) -> Any:
        self._on_refusal()
        await context.abort(grpc.StatusCode.UNAUTHENTICATED, "send a valid token, as 'authorization: Bearer TOKEN'")


def caller(context: Any, tokens: Tokens | None) -> str:
    if tokens:
        return tokens.owner(context.invocation_metadata()) or ""
    names = context.auth_context().get("x509_common_name") or context.peer_identities()
    return next(iter(names)).decode(errors="replace") if names else "anonymous"


def server_credentials(settings: GatewaySettings) -> grpc.ServerCredentials | None:
    if not (settings.tls_cert and settings.tls_key):
        return None
    authority = settings.client_ca.read_bytes() if settings.client_ca else None
    pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=bool(authority))


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
