"""C-ECHO and C-STORE. Success is said only for a film that is on disk, or that we do not want."""

import hashlib
import io
import logging
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, evt

from lungate.errors import LungateError
from lungate.imaging.dicom import SYNTAXES
from lungate.imaging.geometry import resize
from lungate.imaging.pool import Decoders
from lungate.imaging.tags import code
from lungate.results.reasons import Outcome, Reason, Refusal
from lungate_gateway.observability.logs import fields
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.objects import is_ours
from lungate_gateway.pacs.queue import Arrival, Queue

log = logging.getLogger(__name__)

RECEIPTS = {"queued": 0, "repeat": 0, "own": 0, "other": 0, "old": 0, "full": 0xA700, "unreadable": 0xC000}
_VERIFICATION = "1.2.840.10008.1.1"
_FILMS = {
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.SecondaryCaptureImageStorage,
}
_NO_CHEST_FILM = {
    Reason.NOT_AN_IMAGE,
    Reason.OTHER_MODALITY,
    Reason.OTHER_BODY_PART,
    Reason.FOR_PROCESSING,
    Reason.MANY_FRAMES,
}


def application_entity(title: str) -> AE:
    entity = AE(title)
    entity.connection_timeout, entity.acse_timeout, entity.dimse_timeout, entity.network_timeout = 10, 30, 60, 120
    entity.maximum_pdu_size = 2**20
    return entity


class Receiver:
    def __init__(
        self, settings: BridgeSettings, queue: Queue, decoders: Decoders, count: Callable[[str], None]
    ) -> None:
        self._settings, self._queue, self._decoders, self._count = settings, queue, decoders, count
        self.entity = application_entity(settings.ae_title)
        self.entity.require_calling_aet, self.entity.require_called_aet = list(settings.callers), True
        self.entity.add_supported_context(_VERIFICATION)
        # Every class is taken, or a PACS would offer it for ever. Uncompressed comes first, to lose nothing.
        readable = list(dict.fromkeys([uid.ExplicitVRLittleEndian, *SYNTAXES]))
        for context in AllStoragePresentationContexts:
            kind = context.abstract_syntax
            self.entity.add_supported_context(str(kind), readable if kind in _FILMS else ALL_TRANSFER_SYNTAXES)

    def start(self) -> int:
        """Returns the port."""
        address, handlers = (self._settings.host, self._settings.port), [(evt.EVT_C_STORE, self._on_store)]
        try:
            server = self.entity.start_server(address, False, self._settings.tls(listening=True), handlers)  # type: ignore[arg-type]
        except OSError as error:
            raise LungateError(f"cannot listen on {address[0]} port {address[1]}: {error.strerror}") from error
        assert server
        return int(server.server_address[1])

    def _on_store(self, event: Any) -> int:
        try:
            if is_ours(event.request.AffectedSOPInstanceUID):
                receipt = "own"
            elif event.request.AffectedSOPClassUID in _FILMS:
                receipt = self._receive(event.encoded_dataset())
            else:
                receipt = "other"
        except Refusal as refusal:
            receipt = "unreadable"
            log.warning("refused a film", extra=fields(cause=refusal.words))
        except LungateError as error:  # our trouble, not the film's, so the sender should keep it and try again
            receipt = "full"
            log.error("refused a film", extra=fields(cause=str(error)))
        except Exception:
            receipt = "unreadable"
            log.exception("refused a film")
        self._count(receipt)
        return RECEIPTS[receipt]

    def _receive(self, film: bytes) -> str:
        try:
            likeness = np.rint(255 * resize(self._decoders.decode(film).pixels, (16, 16))).astype(np.uint8).tobytes()
        except Refusal as refusal:
            if refusal.reason in _NO_CHEST_FILM:
                return "other"
            if refusal.reason.outcome is Outcome.ERROR:
                raise
            likeness = b""  # such as a lateral view, which is owed a "not screened" report
        dataset = pydicom.dcmread(io.BytesIO(film))
        if dataset.get("Manufacturer") == "Lungate":  # ours, under a UID that the PACS gave it
            return "own"
        if not (dataset.get("StudyInstanceUID") and dataset.get("SOPInstanceUID")):
            raise Refusal(Reason.CORRUPT, "the film has no study or instance UID, so a result would have nowhere to go")
        if self._is_old(dataset):
            return "old"
        who = ("SOPInstanceUID", "StudyInstanceUID", "PatientID", "PatientName", "PatientBirthDate", "PatientSex")
        arrival = Arrival(
            identity=hashlib.sha256("\0".join(str(dataset.get(tag) or "") for tag in who).encode()).hexdigest(),
            pixels=hashlib.sha256(dataset.PixelData).hexdigest(),
            syntax=dataset.file_meta.TransferSyntaxUID,
            likeness=likeness,
            instance_uid=str(dataset.SOPInstanceUID),
            study_uid=str(dataset.StudyInstanceUID),
        )
        limits = {"max_films": self._settings.max_films, "min_free": self._settings.min_free_megabytes * 2**20}
        return "queued" if self._queue.add(arrival, film, **limits) else "repeat"

    def _is_old(self, dataset: Dataset) -> bool:
        days, taken = self._settings.max_study_days, code(dataset, "StudyDate")
        return bool(days) and len(taken) == 8 and taken < f"{date.today() - timedelta(days):%Y%m%d}"
