"""DICOM files."""

import io
import zlib
from dataclasses import replace

import cv2
import imagecodecs
import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import apply_color_lut, convert_color_space, get_decoder

from lungate.arrays import Array
from lungate.imaging.frame import Frame, grey
from lungate.imaging.jpeg import CUT_SHORT, Decoded, decode_stream
from lungate.imaging.tags import check_radiograph, code, read_tags
from lungate.imaging.tone import modality_step, voi_step
from lungate.limits import MAX_BYTES, check_bytes, check_pixels
from lungate.results.reasons import Reason, Refusal

_JPEG_FAMILY = [*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes]
SYNTAXES = [*uid.UncompressedTransferSyntaxes, uid.RLELossless, *_JPEG_FAMILY]


def read_dicom(data: bytes, enough: int) -> Frame:
    dataset = _parse(data)
    tags = read_tags(dataset)
    try:
        _check_image(dataset)
        check_radiograph(dataset)
        return replace(_frame(dataset, enough), tags=tags)
    except Refusal as refusal:
        raise Refusal(refusal.reason, refusal.words, tags.instance_uid, tags.study_uid) from None


def _parse(data: bytes) -> Dataset:
    if uid.DeflatedExplicitVRLittleEndian.encode() in data[:4096]:
        _check_inflated_size(data)
    dataset = pydicom.dcmread(io.BytesIO(data), force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset


def _check_inflated_size(data: bytes) -> None:
    """pydicom inflates with no limit."""
    file = io.BytesIO(data)
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        check_bytes(len(inflater.decompress(file.read(), MAX_BYTES + 1)))
        if not inflater.eof:
            raise Refusal(Reason.TRUNCATED, CUT_SHORT)


def _check_image(dataset: Dataset) -> None:
    if "PixelData" not in dataset:
        kind = uid.UID(str(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID", "")))
        if kind.keyword and "ImageStorage" not in kind.keyword:
            raise Refusal(Reason.NOT_AN_IMAGE, f"the file holds no picture: it is of the kind {kind.name}")
        raise Refusal(Reason.TRUNCATED, "the file is cut short or damaged: it has no pixel data")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise Refusal(Reason.MANY_FRAMES, f"the file holds {frames} frames, not one film")
    for keyword in ("Rows", "Columns", "BitsAllocated", "PhotometricInterpretation"):
        if not dataset.get(keyword):
            raise Refusal(Reason.CORRUPT, f"the file lacks {keyword}, so its pixels cannot be read")
    check_pixels(dataset.Rows, dataset.Columns)


def _frame(dataset: Dataset, enough: int) -> Frame:
    shape = dataset.Rows, dataset.Columns
    photometric = code(dataset, "PhotometricInterpretation")
    defaults = {"SamplesPerPixel": 1, "PixelRepresentation": 0, "BitsStored": dataset.BitsAllocated}
    for keyword, value in defaults.items():
        if dataset.get(keyword) is None:
            setattr(dataset, keyword, value)
    if not 0 < dataset.BitsStored <= dataset.BitsAllocated <= 32:
        raise Refusal(Reason.CORRUPT, "Bits Stored and Bits Allocated are impossible")
    decoded = _decode(dataset, photometric, enough)
    if photometric == "PALETTECOLOR":
        return Frame(grey(apply_color_lut(decoded.values, dataset)), shape)
    if decoded.values.ndim == 3:
        return Frame(grey(decoded.values), shape)
    if photometric not in ("MONOCHROME1", "MONOCHROME2"):
        raise Refusal(Reason.CORRUPT, "Photometric Interpretation does not say whether white is high or low")
    values = _stored_values(dataset, decoded)
    padding = _padding(dataset, values, decoded.exact)
    return Frame(values, shape, padding, modality_step(dataset), voi_step(dataset), photometric == "MONOCHROME1")


def _decode(dataset: Dataset, photometric: str, enough: int) -> Decoded:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in SYNTAXES:
        name = syntax.name if isinstance(syntax, uid.UID) and syntax.keyword else "an unknown one"
        raise Refusal(Reason.UNSUPPORTED_FORMAT, f"the transfer syntax is not supported: {name}")
    shape, samples = (dataset.Rows, dataset.Columns), dataset.SamplesPerPixel
    needed = shape[0] * shape[1] * (2 if photometric == "YBRFULL422" else samples) * dataset.BitsAllocated // 8
    if not syntax.is_compressed:
        if len(dataset.PixelData or b"") < needed:
            raise Refusal(Reason.TRUNCATED, CUT_SHORT)
        if len(dataset.PixelData) >= needed + min(shape) * dataset.BitsAllocated // 8:
            raise Refusal(Reason.CORRUPT, "there is more pixel data than Rows and Columns account for")
        values, _ = get_decoder(syntax).as_array(dataset, index=0, view_only=True, correct_unused_bits=False)  # type: ignore[arg-type]
        return Decoded(values.astype(values.dtype.newbyteorder("="), copy=False), exact=True)
    stream = next(generate_frames(dataset.PixelData, number_of_frames=1))
    if syntax != uid.RLELossless:
        signed, rgb = dataset.PixelRepresentation == 1, photometric == "RGB"
        return decode_stream(stream, shape, dataset.BitsStored, signed, rgb, enough)
    kind = np.dtype(f"u{dataset.BitsAllocated // 8}")
    planes = imagecodecs.dicomrle_decode(stream, kind)
    if len(planes) < needed:
        raise Refusal(Reason.TRUNCATED, CUT_SHORT)
    values = np.frombuffer(planes, kind).reshape(samples, *shape)
    values = values[0] if samples == 1 else np.ascontiguousarray(values.transpose(1, 2, 0))
    return Decoded(convert_color_space(values, "YBR_FULL", "RGB") if photometric == "YBRFULL" else values, exact=True)


def _stored_values(dataset: Dataset, decoded: Decoded) -> Array:
    """The values by Bits Stored and Pixel Representation, whatever the container or the codec says."""
    values, bits, signed = decoded.values, dataset.BitsStored, dataset.PixelRepresentation == 1
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    same_sign = signed == (values.dtype.kind == "i")
    if not decoded.exact and (same_sign or values.itemsize > 2):  # a reduced picture's values are plain numbers
        return np.clip(values, low, high)
    if same_sign and values.max() <= high and (not signed or values.min() >= low):
        return values
    spare = max(0, 8 * values.itemsize - bits)
    high_bit = dataset.get("HighBit") or 0
    # Old devices keep the stored bits at the top of each word.
    lift = 8 * values.itemsize - 1 - high_bit if bits <= high_bit < 8 * values.itemsize else spare
    return (values << lift).view(f"{'i' if signed else 'u'}{values.itemsize}") >> spare


def _padding(dataset: Dataset, values: Array, exact: bool) -> Array | None:
    ends = [dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Writers mix up US and SS here, so go by the bits.
    kind = np.int16 if dataset.PixelRepresentation == 1 else np.uint16
    numbers = [int(np.array(end).astype(kind)) for end in ends if isinstance(end, int)]
    if not numbers:
        return None
    padding = (values >= min(numbers)) & (values <= max(numbers))
    if exact:
        return padding
    # A lossy or reduced picture rings where padding meets film. Lone pixels of that value are film.
    areas = cv2.erode(padding.view(np.uint8), np.ones((3, 3), np.uint8))
    return cv2.dilate(areas, np.ones((9, 9), np.uint8)).view(bool)
