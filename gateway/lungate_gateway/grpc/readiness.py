"""Whether the gateway can screen films, for gRPC's health service and for /readyz."""

import asyncio

from grpc_health.v1 import health, health_pb2

from lungate.wire import SERVICE
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.service.rollout import Rollout

_Status = health_pb2.HealthCheckResponse


class Readiness:
    def __init__(self, rollout: Rollout, metrics: Metrics) -> None:
        self.servicer = health.aio.HealthServicer()
        self.ready = False
        self._rollout, self._metrics = rollout, metrics
        self._draining = False
        self._published: bool | None = None

    async def update(self) -> None:
        backend_up = await asyncio.to_thread(self._rollout.healthy)
        self._metrics.backend_up.set(backend_up)
        self.ready = backend_up and not self._draining
        if self._published != self.ready:  # each `set` wakes every watcher
            self._published = self.ready
            for service in ("", SERVICE):
                await self.servicer.set(service, _Status.SERVING if self.ready else _Status.NOT_SERVING)

    async def drain(self) -> None:
        self.ready, self._draining = False, True
        await self.servicer.enter_graceful_shutdown()
