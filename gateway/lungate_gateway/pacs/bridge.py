"""Putting the bridge together."""

import fcntl
import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pydicom import config

from lungate.errors import LungateError
from lungate.imaging.pool import Decoders
from lungate_gateway.observability.logs import fields
from lungate_gateway.observability.metrics import watch_certificates
from lungate_gateway.observability.probes import serve_probes
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.drops import DropLog
from lungate_gateway.pacs.intake import Intake
from lungate_gateway.pacs.metrics import Metrics
from lungate_gateway.pacs.queue import Queue
from lungate_gateway.pacs.receiver import Receiver
from lungate_gateway.pacs.worker import Worker

log = logging.getLogger(__name__)

_GRACE_SECONDS = 3


def run(settings: BridgeSettings) -> None:
    """Returns soon after SIGTERM or SIGINT, and may leave threads that still wait for a peer."""
    if not settings.callers:
        raise LungateError("name the AE titles that may send films, with --callers")
    config.settings.writing_validation_mode = config.IGNORE  # a film's own faulty UIDs must be referred to as they are
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    with ExitStack() as stack:
        stack.enter_context(_sole_use_of(settings.state))
        queue, drops = Queue(settings.state), DropLog(settings.state)
        metrics = Metrics(queue)
        watch_certificates(settings.certificates, metrics.registry)
        intake = Intake(settings, queue, drops, stack.enter_context(Decoders(1)), metrics)
        receiver = Receiver(settings, intake, drops, metrics)
        worker = Worker(settings, queue, drops, stack.enter_context(settings.client()), metrics, stopping)

        listener = threading.Thread(target=receiver.serve, daemon=True)
        workers = [threading.Thread(target=worker.screen_films, daemon=True)]
        if settings.destination:
            workers.append(threading.Thread(target=worker.deliver_results, daemon=True))
        threads = [listener, *workers]

        def ready() -> bool:
            return not stopping.is_set() and all(thread.is_alive() for thread in threads)

        metrics_port = stack.enter_context(serve_probes(settings.host, settings.metrics_port, metrics.registry, ready))
        for thread in threads:
            thread.start()
        log.info("listening", extra=fields(host=settings.host, port=receiver.port, metrics_port=metrics_port))
        stopping.wait()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in workers:
            thread.join(max(0, deadline - time.monotonic()))


@contextmanager
def _sole_use_of(state: Path) -> Iterator[None]:
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (state / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise LungateError(f"another bridge is using {state}") from error
        yield
