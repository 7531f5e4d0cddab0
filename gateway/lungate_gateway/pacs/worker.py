"""Screening the queue's films, and delivering their results."""

import io
import logging
import threading
from collections.abc import Callable

import pydicom
from pydicom import uid

from lungate.client import Client
from lungate.errors import LungateError
from lungate.imaging.tags import code
from lungate.results.film import PictureKind, Request
from lungate.results.reasons import Outcome
from lungate_gateway.observability.logs import fields
from lungate_gateway.pacs.capture import make_capture
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.objects import source_of
from lungate_gateway.pacs.queue import Queue
from lungate_gateway.pacs.receiver import application_entity
from lungate_gateway.pacs.report import make_report

log = logging.getLogger(__name__)

EVENTS = (*Outcome, "other_body_part", "delivered", "retried")
_STORED = {0x0000, 0xB000, 0xB006, 0xB007}
Step = Callable[[int, dict[str, bytes]], None]


class Worker:
    def __init__(self, settings: BridgeSettings, queue: Queue, client: Client, count: Callable[[str], None]) -> None:
        self._settings, self._queue, self._client, self._count = settings, queue, client, count
        self._tls = settings.tls(listening=False)

    def work(self, state: str, step: Step, stopping: threading.Event) -> None:
        """Take each film in `state` through `step`. Nothing that goes wrong with one may end the loop."""
        while not stopping.is_set():
            try:
                if not self._try_one(state, step):
                    stopping.wait(0.2)
            except Exception:
                log.exception("the queue cannot be used")
                stopping.wait(1)

    def _try_one(self, state: str, step: Step) -> bool:
        if not (turn := self._queue.next(state)):
            return False
        try:
            step(*turn)
        except Exception as error:
            ours = isinstance(error, LungateError)
            cause = str(error) if ours else f"the bridge failed with {type(error).__name__}"
            log.warning("will try again", extra=fields(film=turn[0], cause=cause), exc_info=not ours)
            limits = {"longest": self._settings.max_retry_seconds, "give_up_after": 3600 * self._settings.give_up_hours}
            self._queue.postpone(turn[0], cause, **limits)
            self._count("retried")
            return False
        return True

    def screen(self, film: int, objects: dict[str, bytes]) -> None:
        sending = bool(self._settings.destination)
        result = self._client.screen(Request(objects["film"], pictures=(PictureKind.OVERLAY,) * sending))
        if result.outcome is Outcome.ERROR:  # it decoded on arrival, so this is the gateway's passing trouble
            raise LungateError(f"the gateway could not read the film: {result.reason}")
        stranger = not result.scores and _is_of_another_part(objects["film"])
        made = {}
        if sending and not stranger:
            source = source_of(objects["film"])
            made = {"report": make_report(source, result)} | (
                {"capture": make_capture(source, result)} if result.scores else {}
            )
        self._queue.advance(film, made, result.as_json())  # kept, so that every try sends the very same objects
        self._count("other_body_part" if stranger else result.outcome)

    def deliver(self, film: int, objects: dict[str, bytes]) -> None:
        title, _, address = self._settings.destination.rpartition("@")
        host, _, port = address.rpartition(":")
        datasets = {kind: pydicom.dcmread(io.BytesIO(data)) for kind, data in objects.items()}
        entity = application_entity(self._settings.ae_title)
        for dataset in datasets.values():
            entity.add_requested_context(dataset.SOPClassUID, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
        tls = (self._tls, host) if self._tls else None
        association = entity.associate(host.strip("[]"), int(port), ae_title=title, tls_args=tls)
        if not association.is_established:
            raise LungateError(f"{self._settings.destination} is down, or refuses us or our kinds of object")
        refusals = []
        try:
            for kind, dataset in datasets.items():  # one that is refused must not hold up the other
                accepted = any(each.abstract_syntax == dataset.SOPClassUID for each in association.accepted_contexts)
                status = (
                    association.send_c_store(dataset).get("Status") if accepted and association.is_established else None
                )
                if status in _STORED:
                    del objects[kind]
                else:
                    refusals.append(f"the {kind} ({'no answer' if status is None else f'status {status:04X}'})")
        finally:
            association.release()
            if len(objects) < len(datasets):
                self._queue.advance(film, objects)
        if refusals:
            raise LungateError(f"{self._settings.destination} did not store {' or '.join(refusals)}")
        self._count("delivered")


def _is_of_another_part(film: bytes) -> bool:
    """With no body part named, it may be a chest film, and silence might be read as a clear result."""
    part = code(pydicom.dcmread(io.BytesIO(film), stop_before_pixels=True), "BodyPartExamined")
    return bool(part) and not any(word in part for word in ("CHEST", "THOR", "LUNG", "TORAX", "CXR"))
