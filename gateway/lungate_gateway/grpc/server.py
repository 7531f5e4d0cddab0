"""Putting the gateway together, and taking it down without dropping a call."""

import asyncio
import gc
import logging
import signal
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from lungate.channels import MESSAGE_SIZES, join_address, keepalive
from lungate.errors import LungateError
from lungate.machine import keep_freed_memory
from lungate.releases.repository import Repository, starter
from lungate.wire import SERVICE
from lungate_gateway.config import GatewaySettings
from lungate_gateway.grpc.auth import RequireToken, identify, server_credentials
from lungate_gateway.grpc.readiness import Readiness
from lungate_gateway.grpc.servicer import Servicer
from lungate_gateway.observability.certificates import watch_certificates
from lungate_gateway.observability.logs import fields
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.observability.probes import serve_probes
from lungate_gateway.observability.tracing import Otlp, Tracing
from lungate_gateway.service.auth import Tokens
from lungate_gateway.service.decoding import Decoding
from lungate_gateway.service.engine import Engine
from lungate_gateway.service.handler import Handler, Limits
from lungate_gateway.service.rollout import Rollout
from lungate_gateway.service.workers import Workers

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_OPTIONS = [
    *MESSAGE_SIZES,
    *keepalive(60),
    # Callers may ping every 10 s, even between calls. By default gRPC hangs up on more than one ping in five minutes.
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
    ("grpc.keepalive_permit_without_calls", 1),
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
    metrics = Metrics()
    watch_certificates(settings.certificates, metrics.registry)
    tokens = Tokens(settings.tokens) if settings.tokens else None
    repository = Repository(settings.repository or starter())

    with ExitStack() as stack:
        decoders = stack.enter_context(Decoding(settings.decoder_count))
        workers = stack.enter_context(Workers(settings.worker_count, settings.backend()))
        rollout = Rollout(repository, workers, metrics)
        readiness = Readiness(rollout, metrics)
        interceptors = [RequireToken(tokens, metrics)] if tokens else []
        server = grpc.aio.server(interceptors=interceptors, options=_OPTIONS)
        port = _listen(server, settings)
        probes = serve_probes(settings.host, settings.metrics_port, metrics.registry, lambda: readiness.ready)
        metrics_port = stack.enter_context(probes)
        tracing = Otlp(settings.otlp_endpoint) if settings.otlp_endpoint else Tracing()
        stack.callback(tracing.close)
        engine = Engine(lambda: rollout.routing, decoders, workers, metrics)
        stack.callback(engine.close)
        handler = Handler(rollout, engine, _limits(settings), metrics, tracing)
        servicer = Servicer(handler, partial(identify, tokens=tokens, certificates=bool(settings.client_ca)))
        server.add_generic_rpc_handlers([servicer.methods()])
        health_pb2_grpc.add_HealthServicer_to_server(readiness.servicer, server)
        reflection.enable_server_reflection([SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server)

        await asyncio.to_thread(rollout.start)
        await decoders.start()
        await readiness.update()
        gc.freeze()  # the collector need not walk the libraries again
        await server.start()
        listening = fields(host=settings.host, port=port, metrics_port=metrics_port, workers=decoders.count)
        log.info("listening", extra=listening)
        polls = [
            asyncio.create_task(_poll(readiness.update)),
            asyncio.create_task(_poll(lambda: asyncio.to_thread(rollout.follow))),
        ]
        await stopping.wait()

        log.info("draining")
        await readiness.drain()
        await asyncio.sleep(settings.linger_seconds)
        await server.stop(settings.drain_seconds)
        for poll in polls:
            poll.cancel()
            with suppress(asyncio.CancelledError):
                await poll


async def _poll(check: Callable[[], Awaitable[object]]) -> None:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            await check()
        except Exception:
            log.exception("a background check failed")


def _limits(settings: GatewaySettings) -> Limits:
    return Limits(settings.max_requests, settings.max_streams, settings.max_megabytes * 2**20, settings.upload_seconds)


def _listen(server: grpc.aio.Server, settings: GatewaySettings) -> int:
    address, credentials = join_address(settings.host, settings.port), server_credentials(settings)
    try:
        return server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
    except RuntimeError as error:
        cause = "the port is in use, or the host is not this machine"
        if credentials:
            cause += ", or the certificate and key do not match"
        raise LungateError(f"cannot listen on {address}: {cause}") from error
