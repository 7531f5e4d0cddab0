"""What a DICOM file's tags say about whether it is a frontal chest film, and whose."""

import re

from pydicom import Dataset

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
_YEARS_PER = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1.0, "": 1.0}


def read_tags(dataset: Dataset) -> Tags:
    return Tags(
        instance_uid=_uid(dataset, "SOPInstanceUID"),
        study_uid=_uid(dataset, "StudyInstanceUID"),
        patient=_text(dataset, "PatientID"),
        age=_age(dataset),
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


def _age(dataset: Dataset) -> float | None:
    # Anonymisers write an age of 000Y where they mean "unknown".
    if (stated := re.fullmatch(r"(\d{1,3})([DWMY]?)", code(dataset, "PatientAge"))) and (
        int(stated[1]) or stated[2] in ("D", "W", "M")
    ):
        return int(stated[1]) * _YEARS_PER[stated[2]]
    born, seen = code(dataset, "PatientBirthDate"), code(dataset, "StudyDate")
    if re.fullmatch(r"\d{16}", born + seen) and "19000101" < born <= seen:
        return float((int(seen) - int(born)) // 10_000)
    return None
