"""Putting the bridge together."""

import fcntl
import logging
import signal
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from prometheus_client import CollectorRegistry, Counter, Gauge
from pydicom import config

from lungate.errors import LungateError
from lungate.imaging.pool import Decoders
from lungate_gateway.observability.logs import fields
from lungate_gateway.observability.metrics import watch_certificates
from lungate_gateway.observability.probes import serve_probes
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.queue import Queue
from lungate_gateway.pacs.receiver import RECEIPTS, Receiver
from lungate_gateway.pacs.worker import EVENTS, Worker

log = logging.getLogger(__name__)


def run(settings: BridgeSettings) -> None:
    if not settings.callers:
        raise LungateError("name the AE titles that may send films, with --callers")
    config.settings.writing_validation_mode = config.IGNORE  # a film's own faulty UIDs must be referred to as they are
    stopping, queue, registry = threading.Event(), Queue(settings.state), CollectorRegistry()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    _watch(queue, registry)
    watch_certificates(settings.certificates, registry)
    with ExitStack() as stack:
        try:
            fcntl.flock(stack.enter_context((settings.state / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise LungateError(f"another bridge is using {settings.state}") from error
        receipts = _counter("received", "Objects sent to us, by what became of them.", RECEIPTS, registry)
        receiver = Receiver(settings, queue, stack.enter_context(Decoders(1)), receipts)
        events = _counter("worked", "Steps taken on queued films.", EVENTS, registry)
        worker = Worker(settings, queue, stack.enter_context(settings.client()), events)
        metrics_port = stack.enter_context(serve_probes(settings.host, settings.metrics_port, registry, lambda: True))
        port = receiver.start()
        steps = {"received": worker.screen} | ({"screened": worker.deliver} if settings.destination else {})
        threads = [threading.Thread(target=worker.work, args=(*step, stopping)) for step in steps.items()]
        for thread in threads:
            thread.start()
        log.info("listening", extra=fields(host=settings.host, port=port, metrics_port=metrics_port))
        stopping.wait()
        receiver.entity.shutdown()
        for thread in threads:
            thread.join()


def _counter(name: str, text: str, outcomes: Iterable[str], registry: CollectorRegistry) -> Callable[[str], None]:
    counter = Counter(f"lungate_pacs_{name}", text, ["outcome"], registry=registry)
    for outcome in outcomes:
        counter.labels(outcome)
    return lambda outcome: counter.labels(outcome).inc()


def _watch(queue: Queue, registry: CollectorRegistry) -> None:
    films = Gauge("lungate_pacs_queue_films", "Unfinished films.", ["state"], registry=registry)
    for state in queue.backlog()[0]:
        films.labels(state).set_function(lambda state=state: queue.backlog()[0][state])  # type: ignore[misc]
    oldest = Gauge(
        "lungate_pacs_oldest_film_seconds", "The age of the oldest film still being tried.", registry=registry
    )
    oldest.set_function(lambda: queue.backlog()[1])
