"""Delivering to one destination. Each has a worker of its own, so one that is down holds up no other."""

import logging
import sqlite3
import threading
from collections.abc import Mapping
from typing import Protocol

from lungate_gateway.observability.logs import fields
from lungate_gateway.pacs.destinations import Destination, Kind
from lungate_gateway.pacs.loop import cause_of
from lungate_gateway.pacs.metrics import Metrics, Work
from lungate_gateway.pacs.queue.outbox import Batch, Failure, Outbox, not_stored
from lungate_gateway.pacs.queue.retries import Retries

log = logging.getLogger(__name__)


class Sender(Protocol):
    destination: Destination

    def send(self, files: Mapping[Kind, bytes]) -> dict[Kind, Failure]: ...


class DeliveryWorker:
    def __init__(
        self, sender: Sender, outbox: Outbox, retries: Retries, metrics: Metrics, stopping: threading.Event
    ) -> None:
        self._sender = sender
        self._outbox = outbox
        self._retries = retries
        self._metrics = metrics
        self._stopping = stopping

    def step(self) -> bool:
        destination = self._sender.destination
        if not (batch := self._outbox.next(destination)):
            return False
        failures = self._send(batch)
        self._record(batch, failures)
        if not failures:
            self._metrics.worked.labels(Work.DELIVERED).inc()
            return True
        causes = {kind: failure.cause for kind, failure in failures.items()}
        log.warning("will try again", extra=fields(study=batch.study_id, cause=not_stored(destination.name, causes)))
        only_refusals = all(failure.is_refusal for failure in failures.values())
        self._metrics.worked.labels(Work.REFUSED if only_refusals else Work.RETRIED).inc()
        return only_refusals

    def _send(self, batch: Batch) -> dict[Kind, Failure]:
        try:
            return self._sender.send(batch.files)
        except Exception as error:
            return dict.fromkeys(batch.files, Failure(cause_of(error)))

    def _record(self, batch: Batch, failures: Mapping[Kind, Failure]) -> None:
        """If the disk fails us, wait for it. Giving up would send the results over and over."""
        while True:
            try:
                self._outbox.record(batch, failures, self._retries)
                return
            except sqlite3.OperationalError:
                log.exception("the queue cannot be written")
                if self._stopping.wait(1):
                    raise
