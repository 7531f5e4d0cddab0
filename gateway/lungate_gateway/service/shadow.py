"""Comparing a shadow release's decisions with the served ones, on spare capacity only."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from lungate.imaging.image import GreyImage
from lungate.pipeline.screening import Pipeline
from lungate.results.film import Request, Result
from lungate.results.scores import Decision
from lungate_gateway.observability.metrics import Metrics


class Shadow:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1)
        self._working = threading.Lock()

    def offer(self, pipeline: Pipeline, image: GreyImage, request: Request, served: Result, *, busy: bool) -> None:
        """The film is dropped if the gateway is `busy`, or the last comparison has not ended."""
        if busy or not self._working.acquire(blocking=False):
            self._metrics.shadow.labels(pipeline.release.name, "dropped").inc()
            return
        self._thread.submit(self._compare, pipeline, image, replace(request, pictures=()), served)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _compare(self, pipeline: Pipeline, image: GreyImage, request: Request, served: Result) -> None:
        verdict = "failed"
        try:
            same = _decision(pipeline.examine(image, request)) == _decision(served)
            verdict = "agree" if same else "disagree"
        finally:
            self._working.release()
            self._metrics.shadow.labels(pipeline.release.name, verdict).inc()


def _decision(result: Result) -> Decision | None:
    return result.scores.decision if result.scores else None
