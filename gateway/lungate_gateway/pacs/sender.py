"""The Storage SCU, which sends results to the destination."""

import io
from collections.abc import Mapping
from typing import Any

import pydicom
from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.association import Association

from lungate.errors import LungateError
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.network import SOCKET_TIMEOUT_SECONDS, application_entity

_STORED = {0x0000, 0xB000, 0xB006, 0xB007}


class Sender:
    def __init__(self, settings: BridgeSettings) -> None:
        self.destination = settings.destination
        self._own_title = settings.ae_title
        self._tls = settings.destination_tls()

    def send(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """Returns, by its key, why each file was not stored. One that is refused does not hold up the others."""
        datasets = {kind: pydicom.dcmread(io.BytesIO(file)) for kind, file in files.items()}
        association = self._associate([dataset.SOPClassUID for dataset in datasets.values()])
        failures = {}
        try:
            for kind, dataset in datasets.items():
                status = _store(association, dataset)
                if status not in _STORED:
                    failures[kind] = "no answer" if status is None else f"status {status:04X}"
        finally:
            association.release()
        return failures

    def _associate(self, sop_classes: list[str]) -> Association:
        title, _, address = self.destination.rpartition("@")
        host, _, port = address.rpartition(":")
        host = host.strip("[]")
        entity = application_entity(self._own_title)
        for sop_class in sop_classes:
            entity.add_requested_context(sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
        tls = (self._tls, host) if self._tls else None
        handlers: list[Any] = [(evt.EVT_CONN_OPEN, _set_timeout)]
        association = entity.associate(host, int(port), ae_title=title, tls_args=tls, evt_handlers=handlers)
        if not association.is_established:
            raise LungateError(f"{self.destination} is down, or refuses us or our kinds of object")
        return association


def _set_timeout(event: Any) -> None:
    event.assoc.dul.socket.socket.settimeout(SOCKET_TIMEOUT_SECONDS)


def _store(association: Association, dataset: Dataset) -> int | None:
    if dataset.SOPClassUID not in {context.abstract_syntax for context in association.accepted_contexts}:
        return None
    try:
        return association.send_c_store(dataset).get("Status")
    except RuntimeError:  # the association has ended
        return None
