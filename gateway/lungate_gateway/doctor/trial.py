"""Trying one backend with the gateway's own engine, and no gRPC in front of it."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import closing

from lungate.errors import LungateError
from lungate.inference import selfcheck
from lungate.inference.triton import TritonBackend
from lungate.releases.manifest import Release
from lungate.releases.repository import Repository
from lungate.results.film import Request, Result
from lungate_gateway.config import EngineSettings
from lungate_gateway.doctor.report import Agreement, Report, Speed, limiting_stage
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.observability.tracing import Tracing
from lungate_gateway.service.decoding import Decoding
from lungate_gateway.service.engine import Engine
from lungate_gateway.service.job import Job
from lungate_gateway.service.rollout import Routing
from lungate_gateway.service.workers import Workers

Films = Sequence[tuple[bytes, Result]]  # each file, with the processor's answer
_LONE_FILMS = 9


def try_backend(
    settings: EngineSettings, repository: Repository, release: Release, films: Films, callers: int, seconds: float
) -> Report:
    name, load_seconds, started = _name(settings), None, time.monotonic()
    try:
        with (
            Decoding(settings.decoder_count) as decoders,
            Workers(settings.worker_count, settings.backend()) as workers,
        ):
            routing = Routing({"live": workers.open(repository, release)})
            load_seconds = time.monotonic() - started
            if settings.triton and _serves_plans(settings, release):
                name += ", with TensorRT plans"
            if not films:
                return Report(name, load_seconds)
            trial = _Trial(routing, decoders, workers, films)
            with closing(trial.engine):
                speed = asyncio.run(trial.run(callers, seconds))
    except LungateError as error:
        return Report(name, load_seconds, failure=str(error))
    tolerance = max(selfcheck.TOLERANCE[model.precision] for model in release.models)
    return Report(name, load_seconds, agreement=Agreement.of(trial.answers, tolerance), speed=speed)


def _name(settings: EngineSettings) -> str:
    if settings.triton:
        return f"Triton at {settings.triton[0]}"
    return "ONNX Runtime with CUDA" if settings.device == "cuda" else "ONNX Runtime on processors"


def _serves_plans(settings: EngineSettings, release: Release) -> bool:
    backend = settings.backend()()
    assert isinstance(backend, TritonBackend)
    wait(backend.resolve())
    return any(server.serves_plan(release.segmenter.name) for server in backend.servers())


class _Trial:
    def __init__(self, routing: Routing, decoders: Decoding, workers: Workers, films: Films) -> None:
        self.answers: list[tuple[int, Result, Result]] = []
        self._metrics = Metrics()
        self.engine = Engine(lambda: routing, decoders, workers, self._metrics)
        self._decoders, self._workers, self._films = decoders, workers, films

    async def run(self, callers: int, seconds: float) -> Speed:
        await self._decoders.start()
        await self._load(callers, 0)  # so that every process has met a film
        lone = [await self._screen(number % len(self._films)) for number in range(_LONE_FILMS)]
        before = self._totals()
        await self._load(callers, seconds)
        total = {name: value - before[name] for name, value in self._totals().items()}

        films, elapsed = total["films"], total["clock"]
        ms_per_film = {stage: 1000 * total[stage] / films for stage in ("gateway", "decoding", "networks", "pipeline")}
        busy = {
            "gateway": total["gateway"] / elapsed,
            "decoders": total["decoding"] / elapsed / self._decoders.count,
            "workers": (total["networks"] + total["pipeline"]) / elapsed / self._workers.count,
        }
        return Speed(
            films_per_second=films / elapsed,
            mean_batch=total["batched"] / total["batches"],
            lone_film_ms=1000 * statistics.median(lone),
            ms_per_film=ms_per_film,
            busy=busy,
            limited_by=limiting_stage(busy, ms_per_film),
        )

    async def _load(self, callers: int, seconds: float) -> None:
        """Callers go on until the time is up, and every film has been sent."""
        deadline, numbers = time.monotonic() + seconds, itertools.count()

        async def caller() -> None:
            while (number := next(numbers)) < max(callers, len(self._films)) or time.monotonic() < deadline:
                await self._screen(number % len(self._films))

        await asyncio.gather(*(caller() for _ in range(callers)))

    async def _screen(self, number: int) -> float:
        """Returns the seconds that it took."""
        file, expected = self._films[number]
        job, started = Job("", "doctor", self._metrics, Tracing()), time.monotonic()
        result, _ = await self.engine.screen(job, Request(file))
        self.answers.append((number, result, expected))
        return time.monotonic() - started

    def _totals(self) -> dict[str, float]:
        def metric(name: str, **labels: str) -> float:
            return self._metrics.registry.get_sample_value(f"lungate_{name}", labels) or 0

        return {
            "clock": time.monotonic(),
            "films": len(self.answers),
            "gateway": time.thread_time(),  # the event loop's, which cannot run side by side
            "decoding": metric("stage_seconds_sum", stage="decode"),
            "networks": metric("worker_seconds_total", part="networks"),
            "pipeline": metric("worker_seconds_total", part="pipeline"),
            "batched": metric("batch_size_sum"),
            "batches": metric("batch_size_count"),
        }
