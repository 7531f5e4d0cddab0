"""Putting the gateway together, and taking it down without dropping a call."""

import asyncio
import gc
import logging
import signal
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from lungate.channels import MESSAGE_SIZES, join_address
from lungate.errors import LungateError
from lungate.imaging.pool import Decoders
from lungate.inference.backend import Backend
from lungate.machine import cores, keep_freed_memory
from lungate.releases.repository import Repository, starter
from lungate.wire import SERVICE
from lungate_gateway.config import GatewaySettings
from lungate_gateway.grpc.auth import RequireToken, Tokens, server_credentials
from lungate_gateway.grpc.servicer import Servicer
from lungate_gateway.observability.logs import fields
from lungate_gateway.observability.metrics import Metrics, watch_certificates
from lungate_gateway.observability.probes import serve_probes
from lungate_gateway.observability.tracing import Otlp, Tracing
from lungate_gateway.service.handler import Handler
from lungate_gateway.service.rollout import Rollout

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_OPTIONS = [
    *MESSAGE_SIZES,
    ("grpc.so_reuseport", 0),  # or a second server would silently share the port
    ("grpc.http2.bdp_probe", 0),  # or gRPC widens every window, and buffers files that we have not admitted
    ("grpc.http2.lookahead_bytes", 64 * 2**10),  # all that a refused call gets to send
    ("grpc.http2.max_frame_size", 2**20),
    ("grpc.max_connection_age_ms", 300_000),  # callers reconnect now and then, and so find new replicas
]


async def serve(settings: GatewaySettings) -> None:
    keep_freed_memory()
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    metrics, workers = Metrics(), settings.workers or cores()
    watch_certificates(settings.certificates, metrics.registry)
    tokens = Tokens(settings.tokens) if settings.tokens else None
    repository = Repository(settings.repository or starter())
    rollout = Rollout(repository, _backend(settings), metrics)
    status = _Status(rollout, metrics)

    with ExitStack() as stack:
        interceptors = [RequireToken(tokens, metrics.requests.labels("unauthenticated").inc)] if tokens else []
        server = grpc.aio.server(interceptors=interceptors, options=_OPTIONS)
        port = _listen(server, settings)
        probes = serve_probes(settings.host, settings.metrics_port, metrics.registry, lambda: status.serving)
        metrics_port = stack.enter_context(probes)
        decoders = stack.enter_context(Decoders(workers))
        tracing = Otlp(settings.otlp_endpoint) if settings.otlp_endpoint else Tracing()
        stack.callback(tracing.close)
        # Spare threads fill the gaps at hand-overs. Waiting for Triton takes no core, and fills its batches.
        screener = Handler(rollout, decoders, (4 if settings.triton else 2) * workers, metrics, tracing)
        stack.callback(screener.close)
        servicer = Servicer(settings, rollout, screener, tokens)
        metrics.queue_requests.set_function(lambda: servicer.films.used)
        metrics.queue_bytes.set_function(lambda: servicer.memory.used)
        server.add_generic_rpc_handlers([servicer.handler()])
        health_pb2_grpc.add_HealthServicer_to_server(status.health, server)
        reflection.enable_server_reflection([SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server)

        await asyncio.to_thread(rollout.start)
        decoders.wait_ready()
        await status.update()
        gc.freeze()  # the collector need not walk the libraries again
        await server.start()
        log.info("listening", extra=fields(host=settings.host, port=port, metrics_port=metrics_port, workers=workers))
        chores = [
            asyncio.create_task(_every_moment(chore))
            for chore in (status.update, lambda: asyncio.to_thread(rollout.follow))
        ]
        await stopping.wait()

        log.info("draining")
        await status.leave()
        await asyncio.sleep(settings.linger_seconds)
        await server.stop(settings.drain_seconds)
        for chore in chores:
            chore.cancel()
            with suppress(asyncio.CancelledError):
                await chore


class _Status:
    """Health follows the backend."""

    def __init__(self, rollout: Rollout, metrics: Metrics) -> None:
        self.health = health.aio.HealthServicer()
        self.serving = self._leaving = False
        self._rollout, self._metrics = rollout, metrics
        self._told: bool | None = None

    async def update(self) -> None:
        up = await asyncio.to_thread(self._rollout.healthy)
        self._metrics.backend_up.set(up)
        self.serving = up and not self._leaving
        if self._told != self.serving:  # each `set` wakes every watcher
            self._told, states = self.serving, health_pb2.HealthCheckResponse
            for service in ("", SERVICE):
                await self.health.set(service, states.SERVING if self.serving else states.NOT_SERVING)

    async def leave(self) -> None:
        self.serving, self._leaving = False, True
        await self.health.enter_graceful_shutdown()


async def _every_moment(chore: Callable[[], Awaitable[object]]) -> None:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            await chore()
        except Exception:
            log.exception("a background check failed")


def _backend(settings: GatewaySettings) -> Backend:
    if settings.triton:
        from lungate.inference.triton import TritonBackend

        key = settings.triton_load_key.read_text("utf-8-sig").strip() if settings.triton_load_key else ""
        return TritonBackend(settings.triton, settings.triton_tls, key)
    from lungate.inference.local import LocalBackend

    return LocalBackend()


def _listen(server: grpc.aio.Server, settings: GatewaySettings) -> int:
    address, credentials = join_address(settings.host, settings.port), server_credentials(settings)
    try:
        return server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
    except RuntimeError as error:
        also = ", or the certificate and key do not match" * bool(credentials)
        raise LungateError(f"cannot listen on {address}: it is in use or not ours{also}") from error
