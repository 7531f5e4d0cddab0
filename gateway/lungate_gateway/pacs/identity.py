"""Whose film it is, and which, in a form that may be kept."""

import hashlib
from dataclasses import replace

from pydicom import Dataset

from lungate.imaging.acquisition import read_acquisition
from lungate.imaging.tags import code, read_tags
from lungate_gateway.header import text
from lungate_gateway.pacs.drops import Origin
from lungate_gateway.pacs.keys import Key
from lungate_gateway.pacs.queue.arrival import Arrival, Pixels

_FORMAT_2_IDENTITY = (
    "SOPInstanceUID",
    "StudyInstanceUID",
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
)
# A change to any of these is a correction, since it may change the result or where that belongs.
_IDENTITY = (
    *_FORMAT_2_IDENTITY,
    "IssuerOfPatientID",
    "PatientAge",
    "AccessionNumber",
    "Modality",
    "BodyPartExamined",
    "ViewPosition",
    "QualityControlImage",
    "QualityControlSubject",
)


def arrival_of(header: Dataset, pixels: Pixels, caller: str, key: Key) -> Arrival:
    unkeyed = "\0".join(str(header.get(keyword) or "") for keyword in _FORMAT_2_IDENTITY)
    age = str(read_tags(header).age_by_dates)  # which a corrected date of the film changes too
    return Arrival(
        instance_uid=text(header, "SOPInstanceUID"),
        study_uid=text(header, "StudyInstanceUID"),
        patient_id=key.patient_id(text(header, "PatientID")) or "",
        accession=key.accession(text(header, "AccessionNumber")),
        identity_digest=key.hash(age, *(_bare(header, keyword) for keyword in _IDENTITY)),
        format_2_digest=hashlib.sha256(unkeyed.encode()).hexdigest(),
        anonymised=code(header, "PatientIdentityRemoved") == "YES",
        acquisition=read_acquisition(header),
        pixels=pixels,
        caller=caller,
    )


def origin_of(header: Dataset, sent: Origin, key: Key) -> Origin:
    """`sent` is what the association and its command have said."""
    return replace(
        sent,
        sop_class_uid=sent.sop_class_uid or text(header, "SOPClassUID"),
        instance_uid=sent.instance_uid or text(header, "SOPInstanceUID"),
        study_uid=text(header, "StudyInstanceUID"),
        accession=key.accession(text(header, "AccessionNumber")) or "",
        patient_id=key.patient_id(text(header, "PatientID")) or "",
    )


def person_of(header: Dataset, key: Key) -> str | None:
    """What two studies must share to be compared. An ID alone is too little, since many may have one like UNKNOWN."""
    if not (patient_id := _bare(header, "PatientID")):
        return None
    birth_date_or_name = _bare(header, "PatientBirthDate") or _bare(header, "PatientName").casefold()
    return key.hash("person", _bare(header, "IssuerOfPatientID"), patient_id, birth_date_or_name)


def _bare(header: Dataset, keyword: str) -> str:
    """Without the padding, and a name's empty components, in which devices differ."""
    return text(header, keyword).rstrip("^= ").strip()
