"""What becomes of each object that is sent to us. Success is said only once the film, or why not, is on disk."""

import hashlib
import io
import logging
import threading
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pydicom
from pydicom import Dataset, uid

from lungate.errors import LungateError
from lungate.imaging.acquisition import read_acquisition
from lungate.imaging.geometry import resize
from lungate.imaging.pool import Decoders
from lungate.results.reasons import Outcome, Reason, Refusal
from lungate_gateway.header import is_older, read_header, text
from lungate_gateway.observability.logs import fields
from lungate_gateway.pacs.documents.source import without_pixels
from lungate_gateway.pacs.documents.uids import is_ours
from lungate_gateway.pacs.drops import DropLog, DropReason, Origin
from lungate_gateway.pacs.identity import arrival_of, origin_of
from lungate_gateway.pacs.keys import Key
from lungate_gateway.pacs.metrics import Metrics, Receipt
from lungate_gateway.pacs.queue.arrival import Pixels
from lungate_gateway.pacs.queue.inbox import Added, DiskFull, Inbox, QueueFull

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


@dataclass(frozen=True)
class _Disposition:
    receipt: Receipt
    reason: StrEnum | None = None  # to record, for anything but a film that was queued


_ADDED = {
    Added.NEW: _Disposition(Receipt.QUEUED),
    Added.REPEAT: _Disposition(Receipt.REPEAT, DropReason.REPEAT),
    Added.OUTDATED: _Disposition(Receipt.REPEAT, DropReason.OUTDATED),
}


class Intake:
    def __init__(
        self, inbox: Inbox, drops: DropLog, decoders: Decoders, key: Key, metrics: Metrics, max_study_days: int
    ) -> None:
        self._inbox = inbox
        self._drops = drops
        self._decoders = decoders
        self._key = key
        self._metrics = metrics
        self._max_study_days = max_study_days
        self._one_at_a_time = threading.Lock()  # decoding and storing a film each make a copy of it

    def store(self, file: bytes, origin: Origin) -> int:
        """Returns the status of the C-STORE."""
        header: Dataset | Refusal
        try:
            header = read_header(file)
            origin = origin_of(header, origin, self._key)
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
        try:
            if self._is_prior(header):
                return _Disposition(Receipt.OLD, DropReason.OLD_STUDY)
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

    def _is_prior(self, header: Dataset) -> bool:
        """An old study that we know is none, since it may have come for a correction or for its result."""
        if not is_older(header, self._max_study_days):
            return False
        uids = text(header, "SOPInstanceUID"), text(header, "StudyInstanceUID")
        return not self._inbox.knows(*uids, read_acquisition(header).time)

    def _enqueue(self, file: bytes, header: Dataset, origin: Origin) -> _Disposition:
        try:
            pixels = self._decoders.decode(file).pixels
            thumbnail = np.rint(255 * resize(pixels, (16, 16))).astype(np.uint8).tobytes()
        except Refusal as refusal:
            if refusal.reason.outcome is Outcome.ERROR:
                return self._enqueue_unreadable(header, refusal, origin)
            # A CR or DX object is a radiograph whatever its Modality says, so that is still owed a report.
            if refusal.reason is Reason.OTHER_MODALITY and origin.sop_class_uid == uid.SecondaryCaptureImageStorage:
                return _Disposition(Receipt.OTHER, DropReason.OTHER_MODALITY)
            thumbnail = b""
        dataset = pydicom.dcmread(io.BytesIO(file))
        digest = hashlib.sha256(dataset.get("PixelData") or b"").hexdigest()
        arrival = arrival_of(
            header, Pixels(digest, dataset.file_meta.TransferSyntaxUID, thumbnail), origin.caller, self._key
        )
        return _ADDED[self._inbox.add(arrival, file)]

    def _enqueue_unreadable(self, header: Dataset, refusal: Refusal, origin: Origin) -> _Disposition:
        """The sender is told of the failure, and the study gets one report of it however often the film is sent."""
        pixels = Pixels(refusal.reason, refusal=refusal)  # with no digest, so that a sound copy counts as new
        self._inbox.add(arrival_of(header, pixels, origin.caller, self._key), without_pixels(header))
        return _Disposition(Receipt.UNREADABLE, refusal.reason)
