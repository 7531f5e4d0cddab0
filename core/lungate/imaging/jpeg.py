"""The JPEG family inside DICOM: baseline, 12-bit, lossless, JPEG-LS, JPEG 2000 and HTJ2K."""

import io
import struct
from dataclasses import dataclass

import cv2
import imagecodecs
import numpy as np

from lungate.arrays import Array
from lungate.limits import check_pixels
from lungate.results.reasons import Reason, Refusal

CUT_SHORT = "the file is cut short: part of the picture is missing"

_JPEG_2000 = b"\xff\x4f\xff\x51"
_LOSSLESS, _JPEG_LS = 0xC3, 0xF7


@dataclass(frozen=True)
class Decoded:
    values: Array
    exact: bool  # False where a value past the stored bits is the codec's overshoot, not a spare bit


def decode_stream(stream: bytes, shape: tuple[int, int], bits: int, signed: bool, rgb: bool, enough: int) -> Decoded:
    """Decode by the stream's own markers, since files often name a neighbouring transfer syntax."""
    if b"\xff\xd9" not in stream[-64:] and not stream.rstrip(b"\0").endswith(b"\xff\xd9"):
        raise Refusal(Reason.TRUNCATED, CUT_SHORT)
    if (start := stream.find(_JPEG_2000, 0, 4096)) >= 0 and not stream.startswith(b"\xff\xd8"):
        return _decode_jpeg_2000(stream[start:], shape, bits, signed, enough)
    kind, precision, rows, columns, channels = _frame_header(stream)
    _check_shape((rows, columns), shape)
    if kind == _JPEG_LS:
        # Near-lossless values are clamped by the codec, so they too never overshoot.
        return Decoded(imagecodecs.jpegls_decode(stream), exact=True)
    space = ("RGB" if rgb else "YCbCr") if channels == 3 and kind != _LOSSLESS else None
    values = imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space and "RGB")
    check_filled(values, precision)
    return Decoded(values, exact=kind == _LOSSLESS)


def check_filled(values: Array, precision: int) -> None:
    """libjpeg paints mid-grey where its data ran out, and reports success."""
    fill = 1 << (precision - 1)
    if (values[-1] == fill).all() and not (values[0] == fill).all():
        raise Refusal(Reason.TRUNCATED, CUT_SHORT)


def _frame_header(stream: bytes) -> tuple[int, ...]:
    """Kind, precision, rows, columns and channels, read here so that a false size never reaches a codec."""
    at = 2
    while stream[at] == 0xFF:
        marker = stream[at + 1]
        if marker == _JPEG_LS or (0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC)):
            return marker, *struct.unpack_from(">BHHB", stream, at + 4)
        at += 1 if marker == 0xFF else 2 + int.from_bytes(stream[at + 2 : at + 4])
    raise Refusal(Reason.CORRUPT, "the compressed picture has no valid header")


def _check_shape(found: tuple[int, int], expected: tuple[int, int]) -> None:
    check_pixels(*found)
    if found != expected:
        raise Refusal(Reason.CORRUPT, "the compressed picture's size disagrees with Rows and Columns")


def _decode_jpeg_2000(stream: bytes, shape: tuple[int, int], bits: int, signed: bool, enough: int) -> Decoded:
    right, bottom, left, top, channels, depth = struct.unpack_from(">4I16xHB", stream, 8)
    _check_shape((bottom - top, right - left), shape)
    coding = stream.index(b"\xff\x52", 42)
    levels, exact = stream[coding + 9], stream[coding + 13] == 1
    skip = min(levels, max(1, min(shape) // enough).bit_length() - 1)
    # Averaging values whose sign is misread, or whose spare bits are set, would give nonsense.
    if skip and channels == 1 and not (left or top) and bool(depth & 0x80) == signed and depth & 0x7F < 16:
        values = _decode_reduced(stream, skip, (depth & 0x7F) + 1, signed)
        if max(int(values.max()), -int(values.min())) < 1.5 * 2 ** (bits - signed):
            return Decoded(_centred(values, skip), exact=False)
    return Decoded(imagecodecs.jpeg2k_decode(stream, numthreads=1), exact)


def _centred(values: Array, skip: int) -> Array:
    """A wavelet level samples each block's corner. Interpolate to its middle, which is what averaging would give."""
    shift = 0.5 - 0.5 / 2**skip
    kernel = np.array([0, 0, 1 - shift, shift, 0]) + 0.2 * shift * (1 - shift) * np.array([0, -1, 1, 1, -1])
    moved = cv2.sepFilter2D(values.astype(np.float32), -1, kernel, kernel, borderType=cv2.BORDER_REPLICATE)
    return np.rint(moved).astype(np.int32)


def _decode_reduced(stream: bytes, skip: int, precision: int, signed: bool) -> Array:
    """Leave out the finest wavelet levels, which hold most of the bytes and nothing that the models see.

    Pillow does it for HTJ2K too. OpenJPH can skip levels, but wraps the values that then overshoot.
    """
    from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

    image = Jpeg2KImageFile(io.BytesIO(stream))
    # Pillow rounds the reduced size to nearest and the codec rounds it up: on a multiple they agree.
    image._size = -(-image.width >> skip) << skip, -(-image.height >> skip) << skip
    image.reduce = skip
    image.load()
    shifted = np.asarray(image)
    values = shifted.astype(np.int32) >> (8 * shifted.itemsize - precision)
    return values - (1 << (precision - 1)) if signed else values
