"""What both result objects share: the film's patient and study, our own series, and UIDs that we know again."""

import hashlib
import io
import re
import secrets
from importlib.metadata import version
from typing import Any

from pydicom import DataElement, Dataset, config, uid
from pydicom.datadict import dictionary_VR

from lungate.imaging.tags import code
from lungate_gateway.pacs.header import parse_date, read_header, text

# Results must carry these exactly, valid or not, or a PACS would file them elsewhere.
_IDENTITY = ("PatientID", "PatientName", "IssuerOfPatientID", "StudyInstanceUID", "AccessionNumber")
# Results carry these if they are valid.
_CONTEXT = (
    "PatientBirthDate",
    "PatientSex",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
    "StudyDescription",
)
_REFERENCE = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID")
_UTF8 = "ISO_IR 192"  # which holds a name in any script
_TIME = re.compile(r"([01][0-9]|2[0-3])([0-5][0-9]([0-5][0-9](\.[0-9]{1,6})?)?)?")

RESEARCH = "RESEARCH ONLY, NOT FOR DIAGNOSIS"


def new_uid() -> str:
    """Random digits and then their digest, so that our objects are known whatever a PACS does to their tags."""
    return _signed(str(10**23 + secrets.randbelow(9 * 10**23)))


def is_ours(instance: str) -> bool:
    return instance == _signed(instance.removeprefix("2.25.")[:24])


def _signed(digits: str) -> str:
    return f"2.25.{digits}{int.from_bytes(hashlib.sha256(digits.encode()).digest()) % 10**14:014}"


def source_of(file: bytes) -> Dataset:
    """The tags of a film that its results need. Those that are absent or malformed are empty."""
    return _copied_tags(read_header(file))


def without_pixels(header: Dataset) -> bytes:
    """A file that stands in for an unreadable film until its report is made."""
    stand_in, buffer = _copied_tags(header), io.BytesIO()
    stand_in.SpecificCharacterSet = _UTF8
    stand_in.BodyPartExamined = code(header, "BodyPartExamined")[:16]
    stand_in.save_as(buffer, implicit_vr=True, little_endian=True)
    return buffer.getvalue()


def _copied_tags(header: Dataset) -> Dataset:
    source = Dataset()
    values = {keyword: text(header, keyword) for keyword in (*_IDENTITY, *_REFERENCE)}
    values |= {keyword: _valid_or_empty(keyword, text(header, keyword)) for keyword in _CONTEXT}
    values["SeriesInstanceUID"] = values["SeriesInstanceUID"] or new_uid()
    if (burned_in := code(header, "BurnedInAnnotation")) in ("YES", "NO"):
        values["BurnedInAnnotation"] = burned_in
    for keyword, value in values.items():
        source.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=config.IGNORE))
    return source


def _valid_or_empty(keyword: str, value: str) -> str:
    """pydicom's own check passes 31 February, and the ranges that only a query may hold."""
    representation = dictionary_VR(keyword)
    if keyword == "PatientSex":
        return value if value in ("M", "F", "O") else ""
    if representation == "DA":
        day = parse_date(value)
        return f"{day:%Y%m%d}" if day and day.year >= 1000 else ""
    if representation == "TM":
        time = value.strip().replace(":", "")
        return time if _TIME.fullmatch(time) else ""
    try:
        element = DataElement(keyword, representation, value, validation_mode=config.RAISE)
    except ValueError:
        return ""
    return value if element.VM == 1 else ""


def evidence_for(source: Dataset) -> Dataset:
    """The film as highdicom is shown it: with no patient, whose faulty tags it would refuse. `encode` adds them."""
    evidence = Dataset()
    for keyword in (*_IDENTITY, *_CONTEXT):
        setattr(evidence, keyword, None)
    for keyword in (*_REFERENCE, "StudyInstanceUID"):
        first_value = text(source, keyword).partition("\\")[0]
        evidence.add(DataElement(keyword, "UI", first_value, validation_mode=config.IGNORE))
    return evidence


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
    result.SpecificCharacterSet = _UTF8
    for keyword in (*_IDENTITY, *_CONTEXT):
        result[keyword] = source[keyword]
    result.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()
