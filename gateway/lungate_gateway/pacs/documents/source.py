"""The tags that a result copies from its film."""

import io
import re
from collections.abc import Mapping

from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR

from lungate.imaging.tags import code
from lungate_gateway.header import parse_date, text
from lungate_gateway.pacs.documents.uids import derived_uid

# Results must carry these exactly, valid or not, or a PACS would file them elsewhere.
IDENTITY = ("PatientID", "PatientName", "IssuerOfPatientID", "StudyInstanceUID", "AccessionNumber")
# Results carry these if they are valid.
CONTEXT = (
    "PatientBirthDate",
    "PatientSex",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
    "StudyDescription",
)
REFERENCE = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID")
UTF8 = "ISO_IR 192"  # which holds a name in any script

_FILING = ("PatientID", "IssuerOfPatientID", "AccessionNumber", "StudyInstanceUID", "StudyDate", "StudyTime")
_TIME = re.compile(r"([01][0-9]|2[0-3])([0-5][0-9]([0-5][0-9](\.[0-9]{1,6})?)?)?")


def source_of(header: Dataset) -> Dataset:
    """Tags that are absent or malformed are empty."""
    values = {keyword: text(header, keyword) for keyword in (*IDENTITY, *REFERENCE)}
    values |= {keyword: _valid_or_empty(keyword, text(header, keyword)) for keyword in CONTEXT}
    values["SeriesInstanceUID"] = values["SeriesInstanceUID"] or derived_uid(values["SOPInstanceUID"], "series")
    if (burned_in := code(header, "BurnedInAnnotation")) in ("YES", "NO"):
        values["BurnedInAnnotation"] = burned_in
    return unchecked(values)


def filing_of(source: Dataset) -> dict[str, str]:
    """The least that it takes to send a withdrawal to where a result went. It holds no name."""
    return {keyword: text(source, keyword) for keyword in (*_FILING, *REFERENCE)}


def source_from(filing: Mapping[str, str]) -> Dataset:
    return source_of(unchecked(filing))


def without_pixels(header: Dataset) -> bytes:
    """A file that stands in for an unreadable film until its report is made."""
    stand_in, buffer = source_of(header), io.BytesIO()
    stand_in.SpecificCharacterSet = UTF8
    stand_in.BodyPartExamined = code(header, "BodyPartExamined")[:16]
    stand_in.save_as(buffer, implicit_vr=True, little_endian=True)
    return buffer.getvalue()


def unchecked(values: Mapping[str, str]) -> Dataset:
    dataset = Dataset()
    for keyword, value in values.items():
        dataset.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=config.IGNORE))
    return dataset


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
