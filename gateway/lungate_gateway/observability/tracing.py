"""OpenTelemetry traces, when an endpoint is set. Spans carry times, outcomes and release names only."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lungate.errors import LungateError, how_to_install


class Tracing:
    """Off: it costs nothing and imports nothing."""

    @contextmanager
    def span(self, name: str, headers: Mapping[str, Any] | None = None) -> Iterator[dict[str, str]]:
        """Yields a dict for the span's attributes. `headers` may hold a caller's trace to continue."""
        yield {}

    def past_span(self, name: str, started: float, ended: float) -> None:
        """A child of the current span, with its times by `time.monotonic`."""

    def headers(self) -> Mapping[str, str]:
        return {}

    def close(self) -> None:
        pass


class Otlp(Tracing):
    def __init__(self, endpoint: str) -> None:
        try:
            from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
            from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
        except ModuleNotFoundError as error:
            raise LungateError(f"--otlp-endpoint needs the tracing extra. {how_to_install('tracing')}") from error
        self._provider = TracerProvider(resource=Resource.create({"service.name": "lungate"}))
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, timeout=2)))
        self._tracer, self._propagator = self._provider.get_tracer("lungate"), TraceContextTextMapPropagator()

    @contextmanager
    def span(self, name: str, headers: Mapping[str, Any] | None = None) -> Iterator[dict[str, str]]:
        parent = None if headers is None else self._propagator.extract(headers)
        attributes: dict[str, str] = {}
        with self._tracer.start_as_current_span(
            name, parent, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield attributes
            finally:
                span.set_attributes({f"lungate.{key}": value for key, value in attributes.items()})

    def past_span(self, name: str, started: float, ended: float) -> None:
        offset = time.time_ns() - time.monotonic_ns()
        self._tracer.start_span(name, start_time=offset + int(started * 1e9)).end(offset + int(ended * 1e9))

    def headers(self) -> Mapping[str, str]:
        self._propagator.inject(carrier := dict[str, str]())
        return carrier

    def close(self) -> None:
        self._provider.shutdown()
