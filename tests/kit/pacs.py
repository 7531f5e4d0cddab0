"""A DICOM peer on either side of the bridge."""

import copy
import io
import json

import pydicom
from pydicom import uid
from pynetdicom import AE, evt

from tests.kit import forms
from tests.kit.processes import Service, free_port, lungate


class Archive:
    """Keeps every delivery, repeats included."""

    def __init__(self, tls=None):
        self.port, self.received, self.status, self._tls = free_port(), [], 0, tls
        self.destination = f"PACS@127.0.0.1:{self.port}"

    def start(self):
        self._entity = AE("PACS")
        for kind in (uid.ComprehensiveSRStorage, uid.SecondaryCaptureImageStorage):
            self._entity.add_supported_context(kind)
        self._entity.start_server(("127.0.0.1", self.port), False, self._tls, [(evt.EVT_C_STORE, self._store)])
        return self

    def _store(self, event):
        if (status := self.status) in (0, 0xB000):
            self.received.append(event.encoded_dataset())
        return status

    def stop(self, *_):
        self._entity.shutdown()

    __enter__, __exit__ = start, stop

    def results(self):
        """By the film that each points at, then by its own UID."""
        found = {}
        for result in map(read, copy.copy(self.received)):
            source = next(
                element.value for element in result.iterall() if element.keyword == "ReferencedSOPInstanceUID"
            )
            found.setdefault(source, {})[result.SOPInstanceUID] = result
        return found


def read(data):
    return pydicom.dcmread(io.BytesIO(data), force=True)


def small(syntax=uid.ExplicitVRLittleEndian, **tags):
    return forms.dataset(forms.sample((200, 200)), syntax, **tags)


def idle(service):
    return service.metric("lungate_pacs_queue_films") == 0


def listed(state, *options):
    return [
        json.loads(line) for line in lungate("pacs", "--state", state, "list", "--json", *options).stdout.splitlines()
    ]


def bridge(state, gateway, *options, **more):
    return Service(
        "pacs",
        "--state",
        state,
        "--server",
        gateway,
        "--callers",
        "PACS,STORESCU",
        "--max-retry-seconds",
        0.5,
        *options,
        **more,
    )


def store(port, film, *, caller="PACS", called="LUNGATE", tls=None, seconds=10):
    """The status, or None if there was no answer."""
    entity = AE(caller)
    entity.acse_timeout = entity.dimse_timeout = seconds
    entity.add_requested_context(film.SOPClassUID, film.file_meta.TransferSyntaxUID)
    association = entity.associate("127.0.0.1", port, ae_title=called, tls_args=tls and (tls, "127.0.0.1"))
    try:
        return association.send_c_store(film).get("Status")
    except RuntimeError:
        return None
    finally:
        association.release()
