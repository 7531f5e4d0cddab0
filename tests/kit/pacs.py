"""The bridge's peers: a DICOM sender, an archive and a worklist."""

import copy
import io
import json
import threading
from datetime import datetime

import hl7
import pydicom
from hl7apy.mllp import AbstractHandler, MLLPServer
from hl7apy.parser import parse_message
from pydicom import uid
from pynetdicom import AE, evt

from lungate import Result, StudyResult
from lungate_gateway.header import read_header
from lungate_gateway.pacs.documents.document import Document
from lungate_gateway.pacs.documents.source import source_of
from lungate_gateway.pacs.documents.uids import SOP_CLASSES, new_uid
from tests.kit import forms
from tests.kit.needs import needs_program
from tests.kit.processes import Service, free_port, lungate, run

JAPANESE = "Yamada^Tarou=山田^太郎=やまだ^たろう"


class Archive:
    """Keeps every delivery, repeats included."""

    def __init__(self, tls=None, kinds=tuple(SOP_CLASSES)):
        self.kinds = kinds
        self.port, self.received, self.status, self._tls = free_port(), [], 0, tls
        self.destination = f"PACS@127.0.0.1:{self.port}"

    def start(self):
        self._entity = AE("PACS")
        for kind in self.kinds:
            self._entity.add_supported_context(SOP_CLASSES[kind])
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
        """The reports and pictures, by the film that each points at, and then by its own UID."""
        found = {}
        for result in map(read, copy.copy(self.received)):
            if result.Modality in ("SR", "OT"):
                found.setdefault(film_of(result), {})[result.SOPInstanceUID] = result
        return found


class Worklist:
    """hl7apy's MLLP server. It keeps every message that it accepts, repeats included."""

    def __init__(self, tls=None):
        self.port, self.received, self.code, self._tls = free_port(), [], "AA", tls
        self.address = f"127.0.0.1:{self.port}"

    def start(self):
        handlers = {"ORU^R01^ORU_R01": (_Acknowledger, self)}
        self._server = MLLPServer("127.0.0.1", self.port, handlers)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def answer(self, text):
        control_id = checked(text)["MSH.F10"]
        if (code := self.code) == "AA":
            self.received.append(text)
        return f"MSH|^~\\&|RIS||LUNGATE||20260301||ACK^R01^ACK|1|P|2.5.1\rMSA|{code}|{control_id}|Test^Patient\r"

    def stop(self, *_):
        self._server.shutdown()
        self._server.server_close()

    __enter__, __exit__ = start, stop

    def messages(self):
        return [hl7.parse(text) for text in dict.fromkeys(copy.copy(self.received))]


class _Acknowledger(AbstractHandler):
    def __init__(self, message, worklist):
        super().__init__(message)
        self._worklist = worklist

    def reply(self):
        return f"\x0b{self._worklist.answer(self.incoming_message)}\x1c\r"


def checked(message):
    """A message that hl7apy, which knows the standard's structures, finds valid."""
    assert parse_message(message).validate()
    return hl7.parse(message)


def check_object(file, folder):
    (folder / "object").write_bytes(file)
    findings = run(needs_program("dciodvfy"), folder / "object", ok=False).stderr
    assert findings and not [line for line in findings.splitlines() if line.startswith("Error")], findings


def observed(message):
    """Each OBX's value, by its name and any sub-id."""
    return {f"{obx[3][0][0]} {obx[4]}".strip(): str(obx[5]) for obx in message.segments("OBX")}


def film_of(result):
    """The instance UID of the film that a report or a picture is about."""
    if result.Modality == "OT":
        return result.SourceImageSequence[0].ReferencedSOPInstanceUID
    return referenced(result.CurrentRequestedProcedureEvidenceSequence)[0]


def predecessors(report):
    return referenced(report.get("PredecessorDocumentsSequence", ()))


def referenced(studies):
    series = [each for study in studies for each in study.ReferencedSeriesSequence]
    return [item.ReferencedSOPInstanceUID for each in series for item in each.ReferencedSOPSequence]


def items(report):
    """The values of a report's text, code and number items, as lists by the item's code."""
    found = {}

    def walk(container):
        for item in container.get("ContentSequence", ()):
            if item.ValueType in ("TEXT", "CODE", "NUM"):
                found.setdefault(item.ConceptNameCodeSequence[0].CodeValue, []).append(_value(item))
            walk(item)

    walk(report)
    return found


def summary(report):
    return items(report)["55112-7"][0]


def _value(item):
    if item.ValueType == "NUM":
        return float(item.MeasuredValueSequence[0].NumericValue)
    return item.TextValue if item.ValueType == "TEXT" else item.ConceptCodeSequence[0].CodeMeaning


def read(data):
    return pydicom.dcmread(io.BytesIO(data), force=True)


def small(syntax=uid.ExplicitVRLittleEndian, **tags):
    return forms.dataset(forms.sample((200, 200)), syntax, **tags)


def document_for(film, answer, **fields):
    """What the bridge makes its objects from, for a film's file and the result of a film or a study."""
    answer = StudyResult(answer) if isinstance(answer, Result) else answer
    return Document(new_uid(), datetime(2026, 3, 1, 9, 30), source_of(read_header(film)), answer, **fields)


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
        "--settle-seconds",
        0,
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


def add_finished_studies(queue, count):
    """Copies of the queue's first study, with identifiers of their own. Each patient has ten."""
    unique = "lower(hex(randomblob(16)))"
    patient = "printf('%032x', n / 10)"
    changes = {
        "studies": {"id": "n", "study_uid": f"'2.25.' || {unique}", "patient_id": patient},
        "films": {"id": "n", "study_id": "n", "instance_uid": unique, "accession": unique, "acquired": unique},
        "results": {"id": "n", "study_id": "n", "film_id": "n", "uid": unique, "accession": unique, "person": patient},
        "deliveries": {"id": "NULL", "result_id": "n"},
    }
    with queue.transaction() as db:
        (first,) = db.execute(
            "SELECT max(id) + 1 FROM (SELECT id FROM films UNION ALL SELECT id FROM results)"
        ).fetchone()
        numbers = f"WITH numbers(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM numbers LIMIT {count})"
        for table, changed in changes.items():
            columns = [changed.get(row["name"], row["name"]) for row in db.execute(f"PRAGMA table_info({table})")]
            of_the_first = "result_id = 1" if table == "deliveries" else "id = 1"
            db.execute(
                f"{numbers} INSERT INTO {table} SELECT {', '.join(columns)} FROM numbers, {table} WHERE {of_the_first}"
            )
