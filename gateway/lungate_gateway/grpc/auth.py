"""Who is calling. TLS checks client certificates, and an interceptor checks tokens on every call but health."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import grpc

from lungate_gateway.config import GatewaySettings
from lungate_gateway.grpc.status import abort
from lungate_gateway.observability.metrics import Failure, Metrics
from lungate_gateway.service.auth import Tokens
from lungate_gateway.service.callers import Caller


class RequireToken(grpc.aio.ServerInterceptor):
    def __init__(self, tokens: Tokens, metrics: Metrics) -> None:
        self._tokens, self._metrics = tokens, metrics

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any) -> Any:
        call = handler_call_details
        if call.method.startswith("/grpc.health.v1.Health/") or _owner(self._tokens, call.invocation_metadata):
            return await continuation(call)
        return grpc.stream_stream_rpc_method_handler(self._refuse)  # this kind of handler reads no upload

    async def _refuse(self, _: Any, context: Any) -> Any:
        self._metrics.requests.labels(Failure.UNAUTHENTICATED).inc()
        await abort(context, Failure.UNAUTHENTICATED, "send a valid token, as 'authorization: Bearer TOKEN'")


def identify(context: Any, *, tokens: Tokens | None, certificates: bool) -> Caller:
    """`certificates` says whether callers need one. Looking for one takes as long as parsing a small request."""
    if tokens:
        name = _owner(tokens, context.invocation_metadata()) or ""
    elif certificates and (names := context.auth_context().get("x509_common_name") or context.peer_identities()):
        name = next(iter(names)).decode(errors="replace")
    else:
        name = "anonymous"
    return Caller(name, connection=context.peer())


def server_credentials(settings: GatewaySettings) -> grpc.ServerCredentials | None:
    if not (settings.tls_cert and settings.tls_key):
        return None
    authority = settings.client_ca.read_bytes() if settings.client_ca else None
    pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=bool(authority))


def _owner(tokens: Tokens, metadata: Iterable[Any] | None) -> str | None:
    return tokens.owner(str(dict(metadata or ()).get("authorization", "")))
