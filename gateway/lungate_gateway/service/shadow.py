"""Comparing a shadow release's decisions with the served ones, on spare capacity only."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from lungate.results.film import Request, Result
from lungate.results.scores import Decision
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.service.worker import Decoded
from lungate_gateway.service.workers import LoadedRelease, Workers


class Shadow:
    def __init__(self, workers: Workers, metrics: Metrics) -> None:
        self._workers, self._metrics = workers, metrics
        self._thread = ThreadPoolExecutor(1)
        self._working = threading.Lock()

    def offer(self, shadow: LoadedRelease, image: bytes, request: Request, served: Result, *, busy: bool) -> None:
        """The film is dropped if the gateway is `busy`, or the last comparison has not ended."""
        if busy or not self._working.acquire(blocking=False):
            self._metrics.shadow.labels(shadow.release.name, "dropped").inc()
            return
        self._thread.submit(self._compare, shadow, image, replace(request, pictures=()), served)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _compare(self, shadow: LoadedRelease, image: bytes, request: Request, served: Result) -> None:
        verdict = "failed"
        try:
            result = self._workers.examine(shadow, [Decoded(image, request, {})])[0].result
            if isinstance(result, Result):
                verdict = "agree" if _decision(result) == _decision(served) else "disagree"
        finally:
            self._working.release()
            self._metrics.shadow.labels(shadow.release.name, verdict).inc()


def _decision(result: Result) -> Decision | None:
    return result.scores.decision if result.scores else None
