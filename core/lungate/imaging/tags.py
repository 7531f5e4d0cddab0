"""What a DICOM file's tags say about whether it is a frontal chest film, and whose."""

import re
from dataclasses import replace

from pydicom import Dataset
from pydicom.charset import convert_encodings

from lungate.imaging.ages import ages_by_dates, parse_age
from lungate.imaging.image import Tags
from lungate.results.reasons import Reason, Refusal

# Only values that are known to be wrong refuse a film. Anything else is left to the pixels.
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


def read_tags(dataset: Dataset) -> Tags:
    return replace(
        _read_ages(dataset),
        instance_uid=_uid(dataset, "SOPInstanceUID"),
        study_uid=_uid(dataset, "StudyInstanceUID"),
        patient=_text(dataset, "PatientID"),
        sex=sex if (sex := code(dataset, "PatientSex")) in ("M", "F") else "",
        view=view if (view := code(dataset, "ViewPosition")) in ("AP", "PA") else "",
    )


def check_eligible(dataset: Dataset) -> None:
    """Refuse what the tags show to be no frontal chest film."""
    if (modality := code(dataset, "Modality")) in _OTHER_MODALITIES.split():
        raise Refusal(Reason.OTHER_MODALITY, f"the modality is {modality}, not a radiograph")
    for_processing = _uid(dataset, "SOPClassUID") == "1.2.840.10008.5.1.4.1.1.1.1.1"
    if for_processing or code(dataset, "PresentationIntentType") == "FORPROCESSING":
        raise Refusal(
            Reason.FOR_PROCESSING, "this is raw detector data (For Processing); send the For Presentation film"
        )
    if (part := code(dataset, "BodyPartExamined")) in _OTHER_PARTS.split():
        raise Refusal(Reason.OTHER_BODY_PART, f"the body part is tagged {part}, not chest")
    if (view := code(dataset, "ViewPosition")) in _OTHER_VIEWS.split():
        raise Refusal(Reason.NOT_FRONTAL, f"the view is tagged {view}, not frontal (PA or AP)")


def code(dataset: Dataset, keyword: str) -> str:
    """A coded value, without the case, spaces and dashes that devices differ in."""
    return re.sub(r"[^A-Z0-9]", "", _text(dataset, keyword).upper())


def _text(dataset: Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").strip()


def _uid(dataset: Dataset, keyword: str) -> str:
    return uid if re.fullmatch(r"[0-9.]{1,64}", uid := _text(dataset, keyword)) else ""


def _read_ages(dataset: Dataset) -> Tags:
    stated, by_dates, unreadable = None, [], False
    try:
        stated = parse_age(_age_text(dataset))
    except ValueError:
        unreadable = True
    try:
        by_dates = ages_by_dates(_text(dataset, "PatientBirthDate"), [_text(dataset, tag) for tag in _FILM_DATES])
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
    text = _text(dataset, "PatientAge")
    if text.isascii():
        return text
    written = text.encode("latin-1")
    try:
        return written.decode()
    except UnicodeDecodeError:
        return written.decode(convert_encodings(dataset.get("SpecificCharacterSet"))[-1])
