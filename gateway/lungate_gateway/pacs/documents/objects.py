"""What all our DICOM objects share: the film's patient and study, and a series of their own."""

import io
from importlib.metadata import version
from typing import Any

from pydicom import Dataset, uid

from lungate_gateway.header import text
from lungate_gateway.pacs.destinations import DICOM_KINDS, Kind
from lungate_gateway.pacs.documents.document import Document
from lungate_gateway.pacs.documents.source import CONTEXT, IDENTITY, REFERENCE, UTF8, unchecked
from lungate_gateway.pacs.documents.uids import SOP_CLASSES, instance_uid, series_uid

LONG_STRING = 64  # characters
_FIRST_SERIES = 9001
# highdicom takes these from the clock. An object that is made again must be the very same.
_CREATION = {
    "InstanceCreationDate": "InstanceCreationTime",
    "ContentDate": "ContentTime",
    "PresentationCreationDate": "PresentationCreationTime",
    "DateOfSecondaryCapture": "TimeOfSecondaryCapture",
}


def evidence_for(source: Dataset) -> Dataset:
    """The film as highdicom is shown it: with no patient, whose faulty tags it would refuse. `encode` adds them."""
    first_values = {keyword: text(source, keyword).partition("\\")[0] for keyword in (*REFERENCE, "StudyInstanceUID")}
    return unchecked(dict.fromkeys((*IDENTITY, *CONTEXT), "") | first_values)


def reference_to(study_uid: str, report_uid: str, kind: Kind) -> Dataset:
    """An object of an earlier result, as highdicom is shown it."""
    names = {
        "StudyInstanceUID": study_uid,
        "SeriesInstanceUID": series_uid(report_uid, kind),
        "SOPClassUID": SOP_CLASSES[kind],
        "SOPInstanceUID": instance_uid(report_uid, kind),
    }
    return evidence_for(unchecked(names))


def series(document: Document, kind: Kind) -> dict[str, Any]:
    """Arguments that highdicom's classes have in common."""
    return {
        "series_instance_uid": series_uid(document.uid, kind),
        "series_number": _FIRST_SERIES + DICOM_KINDS.index(kind),
        "sop_instance_uid": instance_uid(document.uid, kind),
        "instance_number": 1,
        "manufacturer": "Lungate",
        "manufacturer_model_name": "Lungate",
        "software_versions": version("lungate"),
        "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
    }


def encode(made: Dataset, document: Document) -> bytes:
    made.SpecificCharacterSet = UTF8
    made.SeriesDescription = made.get("SeriesDescription") or document.title(LONG_STRING)
    for keyword in (*IDENTITY, *CONTEXT):
        made[keyword] = document.source[keyword]
    for date, time in _CREATION.items():
        if date in made:
            setattr(made, date, f"{document.made:%Y%m%d}")
            setattr(made, time, f"{document.made:%H%M%S}")
    for equipment in made.get("ContributingEquipmentSequence", ()):
        equipment.pop("ContributionDateTime", None)
    made.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()
