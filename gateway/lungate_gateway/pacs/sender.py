"""The Storage SCU, which sends results to a DICOM destination."""

import io
import ssl
from collections.abc import Mapping
from typing import Any

import pydicom
from pydicom import uid
from pynetdicom import evt
from pynetdicom.association import Association

from lungate.errors import LungateError
from lungate_gateway.pacs.destinations import Destination, Kind
from lungate_gateway.pacs.documents.uids import SOP_CLASSES
from lungate_gateway.pacs.network import SOCKET_TIMEOUT_SECONDS, application_entity
from lungate_gateway.pacs.queue.outbox import Failure

_STORED = {0x0000, 0xB000, 0xB006, 0xB007}
_SOP_CLASS_NOT_SUPPORTED = 0x0122
_REFUSED = Failure("it takes no objects of this class", is_refusal=True)


class DicomSender:
    def __init__(self, destination: Destination, own_title: str, tls: ssl.SSLContext | None) -> None:
        self.destination, self._own_title, self._tls = destination, own_title, tls

    def send(self, files: Mapping[Kind, bytes]) -> dict[Kind, Failure]:
        """Returns why each file was not stored. One that is refused does not hold up the others."""
        association = self._associate()
        try:
            return {kind: failure for kind, file in files.items() if (failure := _store(association, kind, file))}
        finally:
            association.release()

    def _associate(self) -> Association:
        """It proposes all its classes, which tells a destination that refuses one from one that refuses us."""
        destination, entity = self.destination, application_entity(self._own_title)
        for kind in destination.kinds:
            entity.add_requested_context(SOP_CLASSES[kind], [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
        tls = (self._tls, destination.host) if self._tls else None
        handlers: list[Any] = [(evt.EVT_CONN_OPEN, _set_timeout)]
        association = entity.associate(
            destination.host, destination.port, ae_title=destination.title, tls_args=tls, evt_handlers=handlers
        )
        if not association.is_established:
            raise LungateError("it is down, or it rejects the association or every proposed SOP class")
        return association


def _set_timeout(event: Any) -> None:
    event.assoc.dul.socket.socket.settimeout(SOCKET_TIMEOUT_SECONDS)


def _store(association: Association, kind: Kind, file: bytes) -> Failure | None:
    if SOP_CLASSES[kind] not in {context.abstract_syntax for context in association.accepted_contexts}:
        return _REFUSED
    try:
        status = association.send_c_store(pydicom.dcmread(io.BytesIO(file))).get("Status")
    except RuntimeError:  # the association has ended
        status = None
    if status in _STORED:
        return None
    if status == _SOP_CLASS_NOT_SUPPORTED:
        return _REFUSED
    return Failure("no answer" if status is None else f"status {status:04X}")
