"""Putting the bridge together."""

import fcntl
import gc
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from pydicom import config

from lungate.errors import LungateError
from lungate.imaging.pool import Decoders
from lungate_gateway.database import Database
from lungate_gateway.header import read_header
from lungate_gateway.observability.certificates import watch_certificates
from lungate_gateway.observability.logs import fields
from lungate_gateway.observability.probes import serve_probes
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.delivery import DeliveryWorker, Sender
from lungate_gateway.pacs.destinations import Destination, Kind
from lungate_gateway.pacs.drops import DropLog
from lungate_gateway.pacs.identity import arrival_of
from lungate_gateway.pacs.intake import Intake
from lungate_gateway.pacs.loop import keep_working
from lungate_gateway.pacs.metrics import Metrics
from lungate_gateway.pacs.mllp import MllpSender
from lungate_gateway.pacs.outcomes.figures import LiveFigures
from lungate_gateway.pacs.queue import upkeep
from lungate_gateway.pacs.queue.history import History
from lungate_gateway.pacs.queue.inbox import Inbox, Limits
from lungate_gateway.pacs.queue.outbox import Outbox
from lungate_gateway.pacs.queue.schema import open_key, open_queue
from lungate_gateway.pacs.queue.studies import Studies
from lungate_gateway.pacs.receiver import Receiver
from lungate_gateway.pacs.screening import Gateway
from lungate_gateway.pacs.sender import DicomSender
from lungate_gateway.pacs.worker import StudyWorker

log = logging.getLogger(__name__)

_GRACE_SECONDS = 3
_EXPIRY_SECONDS = 3600  # between two looks for records that have expired
_PICTURE_BYTES, _OTHER_BYTES = 5 * 2**20, 2**20  # the most that one destination gets, however small the film is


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
        queue, drops = open_queue(settings.state), DropLog(settings.state)
        key, metrics = open_key(queue, settings.key_path), Metrics(History(queue))
        metrics.registry.register(LiveFigures(queue))
        watch_certificates(settings.certificates, metrics.registry)
        inbox, studies, outbox = Inbox(queue, _limits(settings), settings.settle_seconds), Studies(queue), Outbox(queue)
        inbox.upgrade(lambda file, pixels: arrival_of(read_header(file), pixels, "", key))
        outbox.redirect(settings.destinations)

        intake = Intake(inbox, drops, stack.enter_context(Decoders(1)), key, metrics, settings.max_study_days)
        receiver = Receiver(settings, intake, drops, metrics)
        gateway = Gateway(stack.enter_context(settings.client()), studies, key)
        steps: list[Callable[[], bool]] = [StudyWorker(settings, studies, gateway, key, drops, metrics).step]
        for destination in settings.destinations:
            steps.append(
                DeliveryWorker(_sender(settings, destination), outbox, settings.retries, metrics, stopping).step
            )
        if settings.keep_days:
            steps.append(partial(_expire, queue, drops, settings.keep_days, stopping))

        listener = threading.Thread(target=receiver.serve, daemon=True)
        workers = [threading.Thread(target=keep_working, args=(step, stopping), daemon=True) for step in steps]
        threads = [listener, *workers]

        def ready() -> bool:
            return not stopping.is_set() and all(thread.is_alive() for thread in threads)

        metrics_port = stack.enter_context(serve_probes(settings.host, settings.metrics_port, metrics.registry, ready))
        gc.freeze()  # pynetdicom collects garbage every few connections, and need not walk the libraries each time
        for thread in threads:
            thread.start()
        log.info("listening", extra=fields(host=settings.host, port=receiver.port, metrics_port=metrics_port))
        stopping.wait()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in workers:
            thread.join(max(0, deadline - time.monotonic()))


def _limits(settings: BridgeSettings) -> Limits:
    result_bytes = sum(
        _OTHER_BYTES + (_PICTURE_BYTES if Kind.PICTURE in each.kinds else 0) for each in settings.destinations
    )
    return Limits(settings.max_films, settings.min_free_megabytes * 2**20, result_bytes)


def _sender(settings: BridgeSettings, destination: Destination) -> Sender:
    if destination.title:
        return DicomSender(destination, settings.ae_title, settings.destination_tls())
    return MllpSender(destination, settings.hl7_tls())


def _expire(queue: Database, drops: DropLog, days: float, stopping: threading.Event) -> bool:
    """It always pauses afterwards, so that a long run of old records never keeps the queue from new films."""
    before = time.time() - days * 86_400
    if not upkeep.expire(queue, before):
        drops.expire(before)
        queue.erase_journal()
        stopping.wait(min(_EXPIRY_SECONDS, days * 86_400))
    return False


@contextmanager
def _sole_use_of(state: Path) -> Iterator[None]:
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (state / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise LungateError(f"another bridge is using {state}") from error
        yield
