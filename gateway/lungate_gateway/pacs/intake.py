"""What becomes of each object that is sent to us. Success is said only once the film, or why not, is on disk."""

import hashlib
import io
import logging
import threading
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum

import numpy as np
import pydicom
from pydicom import Dataset, uid

from lungate.errors import LungateError
from lungate.imaging.geometry import resize
from lungate.imaging.pool import Decoders
from lungate.results.reasons import Outcome, Reason, Refusal
from lungate_gateway.observability.logs import fields
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.drops import DropLog, DropReason, Origin
from lungate_gateway.pacs.header import latest_date, read_header, text
from lungate_gateway.pacs.metrics import Metrics, Receipt
from lungate_gateway.pacs.objects import is_ours, without_pixels
from lungate_gateway.pacs.queue import Arrival, DiskFull, Limits, Queue, QueueFull

log = logging.getLogger(__name__)

FILM_CLASSES = {
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
    uid.SecondaryCaptureImageStorage,
}
_SUCCESS, _OUT_OF_RESOURCES, _CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
_STATUSES = {
    Receipt.FULL: _OUT_OF_RESOURCES,
    Receipt.UNAVAILABLE: _OUT_OF_RESOURCES,
    Receipt.UNREADABLE: _CANNOT_UNDERSTAND,
}
_RESULT_BYTES = 6 * 2**20  # a report and the largest capture, however small the film is
_IDENTITY = ("SOPInstanceUID", "StudyInstanceUID", "PatientID", "PatientName", "PatientBirthDate", "PatientSex")


@dataclass(frozen=True)
class _Disposition:
    receipt: Receipt
    reason: StrEnum | None = None  # to record, for anything but a film that was queued


class Intake:
    def __init__(
        self, settings: BridgeSettings, queue: Queue, drops: DropLog, decoders: Decoders, metrics: Metrics
    ) -> None:
        self._queue = queue
        self._drops = drops
        self._decoders = decoders
        self._metrics = metrics
        self._max_study_days = settings.max_study_days
        self._limits = Limits(
            max_films=settings.max_films,
            min_free_bytes=settings.min_free_megabytes * 2**20,
            result_bytes=_RESULT_BYTES if settings.destination else 0,
        )
        self._one_at_a_time = threading.Lock()  # decoding and storing a film each make a copy of it

    def store(self, file: bytes, origin: Origin) -> int:
        """Returns the status of the C-STORE."""
        header: Dataset | Refusal
        try:
            header = read_header(file)
            origin = replace(origin, study_uid=text(header, "StudyInstanceUID"))
        except Refusal as refusal:
            header = refusal
        disposition = self._dispose(file, header, origin)
        receipt = disposition.receipt
        if disposition.reason:
            recorded = self._drops.record(disposition.reason, origin)
            if receipt in _STATUSES:
                log.warning("refused an object", extra=fields(reason=disposition.reason, address=origin.address))
            elif not recorded:
                receipt = Receipt.FULL
        self._metrics.received.labels(receipt).inc()
        return _STATUSES.get(receipt, _SUCCESS)

    def _dispose(self, file: bytes, header: Dataset | Refusal, origin: Origin) -> _Disposition:
        if is_ours(origin.instance_uid):
            return _Disposition(Receipt.OWN, DropReason.OWN_RESULT)
        if origin.sop_class_uid not in FILM_CLASSES:
            return _Disposition(Receipt.OTHER, DropReason.OTHER_SOP_CLASS)
        if isinstance(header, Refusal):
            return _Disposition(Receipt.UNREADABLE, header.reason)
        if text(header, "Manufacturer") == "Lungate":  # ours, under a UID that the PACS gave it
            return _Disposition(Receipt.OWN, DropReason.OWN_RESULT)
        if not (origin.study_uid and text(header, "SOPInstanceUID")):  # a result would have nowhere to go
            return _Disposition(Receipt.UNREADABLE, DropReason.NO_STUDY)
        if self._is_old(header):
            return _Disposition(Receipt.OLD, DropReason.OLD_STUDY)
        try:
            with self._one_at_a_time:
                return self._enqueue(file, header, origin)
        except QueueFull:
            return _Disposition(Receipt.FULL, DropReason.QUEUE_FULL)
        except DiskFull:
            return _Disposition(Receipt.FULL, DropReason.DISK_FULL)
        except Exception as error:  # our trouble, such as a killed decoder, so the sender should try again
            cause = str(error) if isinstance(error, LungateError) else ""
            log.exception("could not take a film", extra=fields(cause=cause))
            return _Disposition(Receipt.UNAVAILABLE, DropReason.BRIDGE_ERROR)

    def _is_old(self, header: Dataset) -> bool:
        taken = latest_date(header)
        if not self._max_study_days or taken is None:
            return False
        return (date.today() - taken).days > self._max_study_days

    def _enqueue(self, file: bytes, header: Dataset, origin: Origin) -> _Disposition:
        try:
            pixels = self._decoders.decode(file).pixels
            thumbnail = np.rint(255 * resize(pixels, (16, 16))).astype(np.uint8).tobytes()
        except Refusal as refusal:
            if refusal.reason.outcome is Outcome.ERROR:
                return self._enqueue_unreadable(header, refusal)
            # A CR or DX object is a radiograph whatever its Modality says, so that is still owed a report.
            if refusal.reason is Reason.OTHER_MODALITY and origin.sop_class_uid == uid.SecondaryCaptureImageStorage:
                return _Disposition(Receipt.OTHER, DropReason.OTHER_MODALITY)
            thumbnail = b""
        dataset = pydicom.dcmread(io.BytesIO(file))
        pixel_digest = hashlib.sha256(dataset.get("PixelData") or b"").hexdigest()
        arrival = _arrival(header, pixel_digest, dataset.file_meta.TransferSyntaxUID, thumbnail)
        if self._queue.add(arrival, file, self._limits):
            return _Disposition(Receipt.QUEUED)
        return _Disposition(Receipt.REPEAT, DropReason.REPEAT)

    def _enqueue_unreadable(self, header: Dataset, refusal: Refusal) -> _Disposition:
        """The sender is told of the failure, and the study gets one report of it however often the film is sent."""
        arrival = _arrival(header, refusal.reason, "", b"")  # with no digest, so that a sound copy counts as new
        self._queue.add(replace(arrival, refusal=refusal), without_pixels(header), self._limits)
        return _Disposition(Receipt.UNREADABLE, refusal.reason)


def _arrival(header: Dataset, pixel_digest: str, syntax: str, thumbnail: bytes) -> Arrival:
    identity = "\0".join(str(header.get(keyword) or "") for keyword in _IDENTITY)
    return Arrival(
        identity_digest=hashlib.sha256(identity.encode()).hexdigest(),
        pixel_digest=pixel_digest,
        syntax=syntax,
        thumbnail=thumbnail,
        instance_uid=text(header, "SOPInstanceUID"),
        study_uid=text(header, "StudyInstanceUID"),
    )
