"""What a DICOM file says of itself, for a film's row. No pixel is decoded, so it serves for a gateway's results too."""

import io
import logging
import re
import warnings
import zlib
from datetime import date
from typing import Any

from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.multival import MultiValue

from lungate.imaging.tags import code, text, uid_value
from lungate.results.reasons import Reason, Refusal

_LONGEST_HEADER = 2**20  # this bounds the work, which is done outside the decoder processes
_LAST_TAG = 0x0020000E  # Series Instance UID
_LONGEST_TEXT = 64  # as in DICOM


def silence_pydicom() -> None:
    """Its warnings quote the values that they warn of."""
    warnings.filterwarnings("ignore", module="pydicom")
    logging.getLogger("pydicom").setLevel(logging.CRITICAL)


def header_cells(film: bytes, *, identifiers: bool) -> dict[str, Any]:
    """Empty for any other format, and for a header that cannot be read."""
    try:
        dataset = _read_header(film)
        return {} if dataset is None else _cells(dataset, identifiers)
    except Exception:  # parsers fail in every way, and the film's result says what is wrong with it
        return {}


def images_in_dicomdir(dicomdir: bytes) -> list[str]:
    """Their paths from the DICOMDIR's folder."""
    try:
        records = dcmread(io.BytesIO(dicomdir)).DirectoryRecordSequence
        ids = [record.ReferencedFileID for record in records if code(record, "DirectoryRecordType") == "IMAGE"]
        return ["/".join(parts) if isinstance(parts, MultiValue) else str(parts) for parts in ids]
    except Exception as error:
        raise Refusal(Reason.CORRUPT, "the DICOMDIR is damaged: screen its folder instead") from error


def _read_header(film: bytes) -> Dataset | None:
    if film.startswith(b"DICM"):
        film = bytes(128) + film[:_LONGEST_HEADER]
    if film[128:132] != b"DICM" and not film.startswith((b"\x02\0", b"\x08\0", b"\0\x08")):
        return None
    file = io.BytesIO(film[:_LONGEST_HEADER])
    if uid.DeflatedExplicitVRLittleEndian.encode() in film[:4096]:  # pydicom would inflate with no limit
        read_preamble(file, force=True)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
        if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), _LONGEST_HEADER)
            return read_dataset(io.BytesIO(inflated), False, True, stop_when=_is_past_the_end)
        file.seek(0)
    return read_partial(file, stop_when=_is_past_the_end, force=True)


def _is_past_the_end(tag: int, *_: object) -> bool:
    return not 0 < int(tag) <= _LAST_TAG


def _cells(dataset: Dataset, identifiers: bool) -> dict[str, Any]:
    cells = {
        "study_uid": uid_value(dataset, "StudyInstanceUID"),
        "series_uid": uid_value(dataset, "SeriesInstanceUID"),
        "instance_uid": uid_value(dataset, "SOPInstanceUID"),
        "study_date": _date(text(dataset, "StudyDate")),
        "scanner": f"{_line(dataset, 'Manufacturer')} {_line(dataset, 'ManufacturerModelName')}".strip(),
        "view": code(dataset, "ViewPosition")[:_LONGEST_TEXT],
        "sex": code(dataset, "PatientSex")[:_LONGEST_TEXT],
    }
    if identifiers:
        cells |= {"patient_id": _line(dataset, "PatientID"), "accession_number": _line(dataset, "AccessionNumber")}
    return cells


def _line(dataset: Dataset, keyword: str) -> str:
    return " ".join(text(dataset, keyword).replace("\0", " ").split())[:_LONGEST_TEXT]


def _date(written: str) -> str | None:
    """Old devices write 2020.03.31."""
    try:
        return date.fromisoformat(re.sub(r"[.-]", "", written)).isoformat()
    except ValueError:
        return None
