"""Screening the queue's films, and delivering their results."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Mapping
from typing import Any

from lungate.client import Client
from lungate.errors import LungateError
from lungate.imaging.tags import read_tags
from lungate.results.film import PictureKind, Request, Result
from lungate.results.reasons import Reason
from lungate_gateway.observability.logs import fields
from lungate_gateway.pacs.capture import make_capture
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.drops import DropLog, DropReason, Origin
from lungate_gateway.pacs.header import read_header, text
from lungate_gateway.pacs.metrics import Metrics
from lungate_gateway.pacs.objects import source_of
from lungate_gateway.pacs.queue import Entry, Queue
from lungate_gateway.pacs.report import make_report
from lungate_gateway.pacs.sender import Sender

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        settings: BridgeSettings,
        queue: Queue,
        drops: DropLog,
        client: Client,
        metrics: Metrics,
        stopping: threading.Event,
    ) -> None:
        self._settings = settings
        self._queue = queue
        self._drops = drops
        self._client = client
        self._metrics = metrics
        self._stopping = stopping
        self._sender = Sender(settings)

    def screen_films(self) -> None:
        self._work("received", self._screen)

    def deliver_results(self) -> None:
        self._work("screened", self._deliver)

    def _work(self, state: str, step: Callable[[Entry], None]) -> None:
        """Take each entry in `state` through `step`. Nothing that goes wrong with one may end the loop."""
        while not self._stopping.is_set():
            try:
                entry = self._queue.next(state)
                if entry is None or not self._attempt(step, entry):
                    self._stopping.wait(0.2)
            except Exception:
                log.exception("the queue cannot be used")
                self._stopping.wait(1)

    def _attempt(self, step: Callable[[Entry], None], entry: Entry) -> bool:
        try:
            step(entry)
        except Exception as error:
            expected = isinstance(error, LungateError)
            cause = str(error) if expected else f"the bridge failed with {type(error).__name__}"
            log.warning("will try again", extra=fields(film=entry.id, cause=cause), exc_info=not expected)
            self._queue.postpone(
                entry.id,
                cause,
                longest=self._settings.max_retry_seconds,
                give_up_after=3600 * self._settings.give_up_hours,
            )
            self._metrics.worked.labels("retried").inc()
            return False
        return True

    def _screen(self, entry: Entry) -> None:
        file = entry.objects["film"]
        result, header = self._result_for(entry), read_header(file)
        outcome: str = result.outcome
        objects = {}
        if _is_another_body_part(result, read_tags(header).other_part):
            outcome = DropReason.OTHER_BODY_PART
            origin = Origin(
                sop_class_uid=text(header, "SOPClassUID"),
                instance_uid=text(header, "SOPInstanceUID"),
                study_uid=text(header, "StudyInstanceUID"),
            )
            self._drops.record(DropReason.OTHER_BODY_PART, origin)
        elif self._settings.destination:
            source = source_of(file)
            objects["report"] = make_report(source, result)
            if result.scores:
                objects["capture"] = make_capture(source, result)
        self._advance(entry, objects, result.as_json())  # they are kept, so that every try sends the very same ones
        self._metrics.worked.labels(outcome).inc()

    def _result_for(self, entry: Entry) -> Result:
        if refusal := self._queue.refusal(entry.id):
            return Result.refused(refusal, self._client.describe().name)
        pictures = (PictureKind.OVERLAY,) if self._settings.destination else ()
        result = self._client.screen(Request(entry.objects["film"], pictures=pictures))
        if result.reason_code is Reason.DECODER_FAILED:  # ours did not fail on it, so the trouble may pass
            raise LungateError(f"the gateway could not read the film: {result.reason}")
        return result

    def _deliver(self, entry: Entry) -> None:
        failures = self._sender.send(entry.objects)
        if len(failures) < len(entry.objects):
            self._advance(entry, {kind: entry.objects[kind] for kind in failures})
        if failures:
            causes = " or ".join(f"the {kind} ({cause})" for kind, cause in failures.items())
            raise LungateError(f"{self._sender.destination} did not store {causes}")
        self._metrics.worked.labels("delivered").inc()

    def _advance(self, entry: Entry, objects: Mapping[str, bytes], result: Mapping[str, Any] | None = None) -> None:
        """If the disk fails us, wait for it. Giving up would repeat the step, and send the results over and over."""
        while True:
            try:
                self._queue.advance(entry.id, objects, result)
                return
            except sqlite3.OperationalError:
                log.exception("the queue cannot be written")
                if self._stopping.wait(1):
                    raise


def _is_another_body_part(result: Result, tagged_part: str) -> bool:
    """Such a film gets no report. Any other may be a chest film, where silence could be read as a clear result."""
    pixels_show_a_chest = result.scores is not None or result.reason_code is Reason.NO_LUNGS
    return bool(tagged_part) and not pixels_show_a_chest
