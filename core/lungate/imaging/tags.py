"""What a DICOM file's tags say about whether it is a frontal chest film, and whose."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from pydicom import Dataset
from pydicom.charset import convert_encodings
from pydicom.errors import BytesLengthException
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from lungate.imaging.ages import ages_by_dates, parse_age
from lungate.imaging.image import Tags
from lungate.results.notices import Notice, NoticeCode
from lungate.results.reasons import Reason, Refusal
from lungate.results.wording import notice

_OTHER_MODALITIES = "CT MR US PT NM MG XA RF PX IO ES OP OPT SM BMD IVUS RTIMAGE RTDOSE SEG ECG DOC"
_OTHER_PARTS = """
    ABDOMEN ABDOMENPELVIS ANKLE ARM BRAIN BREAST CALCANEUS CLAVICLE COCCYX CSPINE ELBOW EXTREMITY FACE FEMUR FINGER
    FOOT FOREARM HAND HEAD HIP HUMERUS JAW KNEE KUB LEG LSPINE LSSPINE NECK PATELLA PELVIS SCAPULA SHOULDER SKULL
    SPINE SSPINE THIGH THUMB TIBIA TOE TSPINE WRIST
"""
_OTHER_VIEWS = "LL RL LAT LATERAL RLD LLD RLO LLO LAO RAO LPO RPO"
# When the film was taken, from the best witness to the worst.
_FILM_DATES = (
    "AcquisitionDate",
    "AcquisitionDateTime",
    "StudyDate",
    "SeriesDate",
    "PerformedProcedureStepStartDate",
    "ContentDate",
    "DateOfSecondaryCapture",
    "InstanceCreationDate",
)
_tag = cache(Tag)  # pydicom is several times quicker to find a tag by its number than by its keyword


def read_tags(dataset: Dataset) -> Tags:
    return replace(
        _read_ages(dataset),
        instance_uid=uid_value(dataset, "SOPInstanceUID"),
        study_uid=uid_value(dataset, "StudyInstanceUID"),
        patient=text(dataset, "PatientID"),
        sex=_one_of(dataset, "PatientSex", "M F"),
        view=_one_of(dataset, "ViewPosition", "AP PA"),
        other_part=_one_of(dataset, "BodyPartExamined", _OTHER_PARTS),
        other_view=_one_of(dataset, "ViewPosition", _OTHER_VIEWS),
    )


def check_radiograph(dataset: Dataset) -> None:
    """Body part and view are left to the pixels, since those tags often come from a wrong preset."""
    if modality := _one_of(dataset, "Modality", _OTHER_MODALITIES):
        raise Refusal(Reason.OTHER_MODALITY, f"the modality is {modality}, not a radiograph")
    for_processing = uid_value(dataset, "SOPClassUID") == "1.2.840.10008.5.1.4.1.1.1.1.1"
    if for_processing or code(dataset, "PresentationIntentType") == "FORPROCESSING":
        raise Refusal(
            Reason.FOR_PROCESSING, "this is raw detector data (For Processing); send the For Presentation film"
        )
    if "YES" in (code(dataset, "QualityControlImage"), code(dataset, "QualityControlSubject")):
        raise Refusal(Reason.QUALITY_CONTROL, "the file is tagged as a quality-control image, not a patient's film")


def tag_notices(tags: Tags) -> tuple[Notice, ...]:
    """For a film that the pixels show to be a frontal chest film all the same."""
    notices = []
    if tags.other_part:
        notices.append(notice(NoticeCode.BODY_PART_TAG_IGNORED, part=tags.other_part))
    if tags.other_view:
        notices.append(notice(NoticeCode.VIEW_TAG_IGNORED, view=tags.other_view))
    return tuple(notices)


def value(dataset: Dataset, keyword: str) -> Any:
    """A tag that cannot be parsed counts as absent, as it does in a viewer."""
    tag = _tag(keyword)
    try:
        return dataset[tag].value if tag in dataset else None
    except BytesLengthException, NotImplementedError, OverflowError, TypeError, ValueError:
        return None


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """A tag's numbers, up to the first thing that is none."""
    given, found = value(dataset, keyword), []
    with suppress(TypeError, ValueError):
        for number in map(float, given if isinstance(given, MultiValue | list) else [given]):
            if not math.isfinite(number):
                break
            found.append(number)
    return found


def code(dataset: Dataset, keyword: str) -> str:
    """A coded value, without the case, spaces and dashes that devices differ in."""
    return re.sub(r"[^A-Z0-9]", "", text(dataset, keyword).upper())


def _one_of(dataset: Dataset, keyword: str, known: str) -> str:
    """Only a known value is passed on, since any other may be free text."""
    found = code(dataset, keyword)
    return found if found in known.split() else ""


def text(dataset: Dataset, keyword: str) -> str:
    return str(value(dataset, keyword) or "").strip()


def uid_value(dataset: Dataset, keyword: str) -> str:
    written = text(dataset, keyword)
    return written if re.fullmatch(r"[0-9.]{1,64}", written) else ""


def _read_ages(dataset: Dataset) -> Tags:
    stated, by_dates, unreadable = None, [], False
    try:
        stated = parse_age(_age_text(dataset))
    except ValueError:
        unreadable = True
    try:
        by_dates = ages_by_dates(text(dataset, "PatientBirthDate"), [text(dataset, tag) for tag in _FILM_DATES])
    except ValueError:
        unreadable = True
    if stated is None:
        age = by_dates[0] if by_dates else None
        return Tags(age=age, age_by_dates=age, age_unreadable=unreadable)
    # Anonymisers shift some dates and leave others, so any one of them may bear out the stated age.
    # They also give birth and film one dummy date, which is no reason to doubt it.
    nearest = min((age for age in by_dates if age > 0), key=lambda age: abs(age - stated), default=None)
    return Tags(age=stated, age_by_dates=nearest, age_unreadable=unreadable)


def _age_text(dataset: Dataset) -> str:
    """pydicom reads an age as Latin-1, whatever the file's character set, since DICOM allows only ASCII there."""
    age = text(dataset, "PatientAge")
    if age.isascii():
        return age
    written = age.encode("latin-1")
    try:
        return written.decode()
    except UnicodeDecodeError:
        return written.decode(convert_encodings(dataset.get("SpecificCharacterSet"))[-1])
