"""Reading the tags of an object that was sent to us, however malformed they are."""

import io
import re
import zlib
from datetime import date, datetime

from pydicom import Dataset, uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue

from lungate.imaging.acquisition import read_acquisition
from lungate.imaging.tags import code
from lungate.limits import MAX_BYTES
from lungate.results.reasons import Reason, Refusal

_LAST_GROUP = 0x0028  # the image's description. We need nothing after it.
_DATES = ("StudyDate", "SeriesDate", "AcquisitionDate", "AcquisitionDateTime", "ContentDate")
# Devices write 19000101, 19700101 or 19800101 for a date that they do not know.
_LAST_PLACEHOLDER = date(1980, 1, 1)
_DATE = re.compile(r"([0-9]{4})[.-]?([0-9]{2})[.-]?([0-9]{2})")


def read_header(file: bytes) -> Dataset:
    """The tags before the pixels. `dcmread` would inflate a deflated file whole, with no limit."""
    stream = io.BytesIO(file)
    try:
        read_preamble(stream, force=True)
        meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
        syntax = meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            stream = io.BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(), MAX_BYTES))
        implicit, little_endian = syntax == uid.ImplicitVRLittleEndian, syntax != uid.ExplicitVRBigEndian
        header = read_dataset(stream, implicit, little_endian, stop_when=lambda tag, *_: tag.group > _LAST_GROUP)
    except Exception as error:  # the parser fails in many ways, with messages that may quote the file
        raise Refusal(Reason.CORRUPT, "the file is damaged: its header cannot be read") from error
    for tag in list(header.keys()):
        try:
            header[tag]  # pydicom parses a value when it is first read
        except Exception:
            del header[tag]
    if not header.get("SOPClassUID"):
        header.SOPClassUID = meta.get("MediaStorageSOPClassUID")
    return header


def text(header: Dataset, keyword: str) -> str:
    """A value as it was written. pydicom splits one that holds a backslash, so this joins it again."""
    value = header.get(keyword)
    if isinstance(value, MultiValue):
        return "\\".join(map(str, value))
    return str(value or "")


def parse_date(value: str) -> date | None:
    """From YYYYMMDD, or the YYYY.MM.DD of old devices. None for anything that is no day of the calendar."""
    if not (match := _DATE.fullmatch(value.strip())):
        return None
    try:
        return date(*map(int, match.groups()))
    except ValueError:
        return None


def latest_date(header: Dataset) -> date | None:
    """The last day on which the film may have been made. A study can be opened long before its film is taken."""
    dates = [parse_date(code(header, keyword)[:8]) for keyword in _DATES]
    return max((day for day in dates if day and day > _LAST_PLACEHOLDER), default=None)


def is_older(header: Dataset, days: int) -> bool:
    """Whether all the film's dates are more than so many days ago. With 0 days, no film is."""
    taken = latest_date(header)
    return bool(days) and taken is not None and (date.today() - taken).days > days


def time_taken(header: Dataset) -> datetime:
    """As nearly as the tags tell. A film with no usable date counts as taken now, and one with no time at day's end."""
    time = read_acquisition(header).time
    if time and time.date() > _LAST_PLACEHOLDER:
        return time
    day = latest_date(header)
    return datetime.combine(day, datetime.max.time()) if day else datetime.now()
