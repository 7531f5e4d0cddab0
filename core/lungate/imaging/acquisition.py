"""Reading how and when a DICOM film was made."""

import re
from datetime import datetime

from pydicom import Dataset, uid

from lungate.imaging.tags import numbers, text, uid_value, value
from lungate.results.acquisition import Acquisition

_MOMENTS = ("Acquisition", "Content", "Series", "Study")  # from the best witness to the worst
_MAX_SOURCES = 16


def read_acquisition(dataset: Dataset) -> Acquisition:
    image_type = re.findall(r"[A-Z_]+", text(dataset, "ImageType").upper())
    is_capture = uid_value(dataset, "SOPClassUID") == uid.SecondaryCaptureImageStorage
    return Acquisition(
        derived="DERIVED" in image_type,
        secondary=is_capture or "SECONDARY" in image_type,
        source_uids=_source_uids(dataset),
        time=_time(dataset),
        number=(_number(dataset, "SeriesNumber"), _number(dataset, "InstanceNumber")),
    )


def _source_uids(dataset: Dataset) -> tuple[str, ...]:
    items = list(value(dataset, "SourceImageSequence") or ())[:_MAX_SOURCES]
    return tuple(uid_value(item, "ReferencedSOPInstanceUID") for item in items if isinstance(item, Dataset))


def _number(dataset: Dataset, keyword: str) -> int:
    found = numbers(dataset, keyword)
    return int(found[0]) if found else 0


def _time(dataset: Dataset) -> datetime | None:
    if time := _parse(text(dataset, "AcquisitionDateTime")):
        return time
    for moment in _MOMENTS:
        if clock := text(dataset, f"{moment}Time"):
            day = text(dataset, f"{moment}Date") or text(dataset, "StudyDate")
            if time := _parse(day.replace(".", "") + clock.replace(":", "")):  # as old devices write them
                return time
    return None


def _parse(written: str) -> datetime | None:
    """From YYYYMMDDHH[MM[SS]]. Any fraction or time zone after that is ignored."""
    if not (match := re.match(r"([0-9]{4})([0-9]{2})([0-9]{2})([0-9]{2})([0-9]{2})?([0-9]{2})?", written)):
        return None
    year, month, day, hour, minute, second = (int(part or 0) for part in match.groups())
    try:
        return datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None
