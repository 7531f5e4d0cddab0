"""DICOM files."""

import io
import re
import zlib
from dataclasses import replace

import cv2
import numpy as np
from pydicom import DataElement, Dataset, FileDataset, FileMetaDataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.pixels import apply_color_lut, convert_color_space
from pydicom.tag import Tag

from lungate.arrays import Array
from lungate.imaging.acquisition import read_acquisition
from lungate.imaging.frame import Curve, Frame, grey_of, unchanged
from lungate.imaging.pixel_data import PIXEL_KEYWORDS, decode_pixel_data, stored_values
from lungate.imaging.shutter import hidden_by_shutters
from lungate.imaging.tags import check_radiograph, code, numbers, read_tags, value
from lungate.imaging.tone import modality_step, voi_step
from lungate.limits import check_bytes, check_pixels
from lungate.results.reasons import Reason, Refusal, cut_short

_LARGE_FILE, _USUAL_HEADER = 2**20, 2**16
_PIXEL_DATA, _UNDEFINED_LENGTH = 0x7FE00010, 0xFFFFFFFF
_INFLATE_STEP = 2**14  # deflate expands a thousandfold at most
_COLOURED_SHARE = 0.005  # of the pixels. A coloured letter or logo takes less.


def read_dicom(data: bytes | memoryview, enough: int) -> Frame:
    dataset = _parse(bytes(128) + data if data[:4] == b"DICM" else data)
    tags = replace(read_tags(dataset), acquisition=read_acquisition(dataset))
    try:
        _check_image(dataset)
        check_radiograph(dataset)
        frame = _frame(dataset, enough).without_padding()
    except Refusal as refusal:
        raise Refusal(refusal.reason, refusal.words, tags.instance_uid, tags.study_uid) from None
    return replace(frame, padding=hidden_by_shutters(dataset, frame.values.shape), tags=tags)


def _parse(data: bytes | memoryview) -> Dataset:
    if uid.DeflatedExplicitVRLittleEndian.encode() in bytes(data[:4096]):
        file = io.BytesIO(data)
        read_preamble(file, force=True)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
        if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            return _parse_inflated(_inflate(file), FileMetaDataset(meta))
    dataset = _parse_in_place(memoryview(data)) if len(data) > _LARGE_FILE else None
    if dataset is None:
        # Zeros after the last tag would be read as millions of empty ones.
        dataset = read_partial(io.BytesIO(data), stop_when=lambda tag, *_: tag == 0, force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        dataset.file_meta.TransferSyntaxUID = uncompressed_syntax(dataset)
    return dataset


def _parse_in_place(data: memoryview) -> Dataset | None:
    """Uncompressed pixels stay where they are, since copying them takes as long as shrinking them.

    None for a file whose pixels are compressed, or come after a very long header.
    """
    header, pixels = io.BytesIO(data[:_USUAL_HEADER]), []

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        if tag == _PIXEL_DATA and 0 < length < _UNDEFINED_LENGTH:
            pixels.append(DataElement(tag, vr or "OW", data[header.tell() :][:length], already_converted=True))
        return tag in (0, _PIXEL_DATA)

    try:
        dataset = read_partial(header, stop_when=at_pixels, force=True)
    except Exception:  # the header goes on, and may have been cut anywhere
        return None
    if not pixels or dataset.file_meta.get("TransferSyntaxUID") not in uid.UncompressedTransferSyntaxes:
        return None
    dataset.add(pixels[0])
    return dataset


def uncompressed_syntax(dataset: Dataset) -> uid.UID:
    """The transfer syntax that fits how the tags were encoded."""
    implicit, little_endian = dataset.original_encoding
    if implicit:
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRBigEndian if little_endian is False else uid.ExplicitVRLittleEndian


def _inflate(file: io.BytesIO) -> io.BytesIO:
    """pydicom would inflate with no limit."""
    inflater, inflated = zlib.decompressobj(-zlib.MAX_WBITS), io.BytesIO()
    while not inflater.eof:
        piece = file.read(_INFLATE_STEP)
        if not piece:
            raise cut_short()
        inflated.write(inflater.decompress(piece))
        check_bytes(inflated.tell())
    inflated.seek(0)
    return inflated


def _parse_inflated(file: io.BytesIO, meta: FileMetaDataset) -> Dataset:
    """The pixels stay where they were inflated to. A small file can hold so many that a copy would matter."""
    dataset = FileDataset(file, read_dataset(file, False, True, defer_size=2**20), None, meta, False, True)
    for keyword in PIXEL_KEYWORDS:
        raw = dataset.get_item(Tag(keyword), keep_deferred=True)
        if isinstance(raw, RawDataElement) and raw.value is None:
            pixels = file.getbuffer()[raw.value_tell : raw.value_tell + raw.length]
            dataset[raw.tag] = DataElement(raw.tag, raw.VR or "OW", pixels, already_converted=True)
    return dataset


def _check_image(dataset: Dataset) -> None:
    if not any(keyword in dataset for keyword in PIXEL_KEYWORDS):
        raise _no_pixels(dataset)
    # Like dcmtk, go by the leading digits: "1A" is one frame.
    frames = re.match(r"\+?(\d{1,9})", str(value(dataset, "NumberOfFrames")))
    if frames and int(frames[1]) > 1:
        raise Refusal(Reason.MANY_FRAMES, f"the file holds {int(frames[1])} frames, not one film")
    for keyword in ("Rows", "Columns", "BitsAllocated", "PhotometricInterpretation"):
        if not dataset.get(keyword):
            raise Refusal(Reason.CORRUPT, f"the file lacks {keyword}, so its pixels cannot be read")
    check_pixels(dataset.Rows, dataset.Columns)


def _no_pixels(dataset: Dataset) -> Refusal:
    kind = uid.UID(str(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID", "")))
    if kind == uid.MediaStorageDirectoryStorage:
        return Refusal(Reason.NOT_AN_IMAGE, "the file is a DICOMDIR, which only lists films: screen its folder")
    if kind.keyword and "ImageStorage" not in kind.keyword:
        return Refusal(Reason.NOT_AN_IMAGE, f"the file holds no picture: it is of the kind {kind.name}")
    return Refusal(Reason.TRUNCATED, "the file is cut short or damaged: it has no pixel data")


def _frame(dataset: Dataset, enough: int) -> Frame:
    shape = dataset.Rows, dataset.Columns
    photometric = code(dataset, "PhotometricInterpretation")
    decoded, is_ybr = decode_pixel_data(dataset, enough)
    if photometric == "PALETTECOLOR":
        return Frame(_grey(decoded.values, lambda band: apply_color_lut(band, dataset)), shape)
    if is_ybr:
        return Frame(_grey(decoded.values, lambda band: convert_color_space(band, "YBR_FULL", "RGB")), shape)
    if decoded.values.ndim == 3 and decoded.values.shape[2] >= 3:
        return Frame(_grey(decoded.values, unchanged), shape)
    if decoded.values.ndim == 3:
        return Frame(decoded.values[..., 0], shape)
    if photometric not in ("MONOCHROME1", "MONOCHROME2"):
        raise Refusal(Reason.CORRUPT, "Photometric Interpretation does not say whether white is high or low")
    padding: Array | None
    if decoded.values.dtype.kind == "f":
        values, padding = decoded.values, _float_padding(dataset, decoded.values)
    else:
        values, exact = stored_values(dataset, decoded), decoded.exact
        del decoded  # it may be a second copy of the image
        padding = _padding(dataset, values, exact)
    return Frame(values, shape, padding, modality_step(dataset), voi_step(dataset), photometric == "MONOCHROME1")


def _grey(values: Array, to_rgb: Curve) -> Array:
    """Colour in a DICOM object is a viewer's or another product's work, such as a heat map, and hides the film."""
    step = max(1, max(values.shape[:2]) // 256)
    sample = to_rgb(np.ascontiguousarray(values[::step, ::step]))[..., :3].astype(np.float32)
    is_coloured = np.ptp(sample, axis=2) > sample.max() / 5  # more than a scanner's tint
    if is_coloured.mean() > _COLOURED_SHARE:
        raise Refusal(Reason.COLOUR_CAPTURE, "the picture is in colour, so it is a capture and not the film itself")
    return grey_of(values, to_rgb)


def _padding(dataset: Dataset, values: Array, exact: bool) -> Array | None:
    given = [value(dataset, keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Writers mix up US and SS here, so go by the bits.
    kind = np.int16 if dataset.PixelRepresentation == 1 else np.uint16
    ends = [int(np.array(end).astype(kind)) for end in given if isinstance(end, int)]
    if not ends:
        return None
    padding = values >= min(ends)
    padding &= values <= max(ends)
    if exact:
        return padding
    # A lossy or reduced image rings where padding meets film. Lone pixels of that value are film.
    areas = cv2.erode(padding.view(np.uint8), np.ones((3, 3), np.uint8))
    return cv2.dilate(areas, np.ones((9, 9), np.uint8), areas).view(bool)


def _float_padding(dataset: Dataset, values: Array) -> Array:
    prefix = "Float" if values.itemsize == 4 else "DoubleFloat"
    ends = numbers(dataset, f"{prefix}PixelPaddingValue") + numbers(dataset, f"{prefix}PixelPaddingRangeLimit")
    padding = ~np.isfinite(values)
    if ends:
        padding |= (values >= min(ends)) & (values <= max(ends))
    return padding
