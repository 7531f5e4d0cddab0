"""What both result objects share: the film's patient and study, our own series, and UIDs that we know again."""

import hashlib
import io
import secrets
from importlib.metadata import version
from typing import Any

import pydicom
from pydicom import DataElement, Dataset, config, uid
from pydicom.datadict import dictionary_VR

# Results must carry these exactly, valid or not, or a PACS would file them elsewhere.
_IDENTITY = "PatientID PatientName IssuerOfPatientID StudyInstanceUID AccessionNumber"
_CONTEXT = "PatientBirthDate PatientSex StudyID StudyDate StudyTime ReferringPhysicianName StudyDescription"
_REFERENCE = "SOPClassUID SOPInstanceUID SeriesInstanceUID Modality Rows Columns"

RESEARCH = "RESEARCH ONLY, NOT FOR DIAGNOSIS"


def new_uid() -> str:
    """Random digits and then their digest, so that our objects are known whatever a PACS does to their tags."""
    return _signed(str(10**23 + secrets.randbelow(9 * 10**23)))


def is_ours(instance: str) -> bool:
    return instance == _signed(instance.removeprefix("2.25.")[:24])


def _signed(digits: str) -> str:
    return f"2.25.{digits}{int.from_bytes(hashlib.sha256(digits.encode()).digest()) % 10**14:014}"


def source_of(film: bytes) -> Dataset:
    """The film's tags that a result needs, as text. Those that are absent or malformed are empty."""
    original, source = pydicom.dcmread(io.BytesIO(film), stop_before_pixels=True, force=True), Dataset()
    for keyword in f"{_IDENTITY} {_CONTEXT} {_REFERENCE}".split():
        value, kind = original.get(keyword), dictionary_VR(keyword)
        text = value if isinstance(value, int) else str(value or "")
        if keyword in _CONTEXT.split():
            text = str(text).replace(".", "") if kind == "DA" else str(text).replace(":", "") if kind == "TM" else text
            try:
                DataElement(keyword, kind, text, validation_mode=config.RAISE)
            except ValueError:
                text = ""
        source.add(DataElement(keyword, kind, text, validation_mode=config.IGNORE))
    source.PatientSex = source.PatientSex if source.PatientSex in ("M", "F", "O") else ""
    source.SeriesInstanceUID = source.SeriesInstanceUID or new_uid()
    return source


def series(number: int, description: str) -> dict[str, Any]:
    """Arguments that highdicom's classes have in common."""
    return {
        "series_instance_uid": new_uid(),
        "series_number": number,
        "series_description": f"Lungate {description} (research only)",
        "sop_instance_uid": new_uid(),
        "instance_number": 1,
        "manufacturer": "Lungate",
        "manufacturer_model_name": "Lungate",
        "software_versions": version("lungate"),
        "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
    }


def encode(result: Dataset, source: Dataset) -> bytes:
    result.SpecificCharacterSet = "ISO_IR 192"  # UTF-8 holds a name in any script
    for keyword in f"{_IDENTITY} {_CONTEXT}".split():
        result[keyword] = source[keyword]
    result.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()
