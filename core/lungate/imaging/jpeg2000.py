"""JPEG 2000 and HTJ2K, as a bare codestream or in a JP2 file."""

import io
import math
import struct
from dataclasses import dataclass

import cv2
import imagecodecs
import numpy as np

from lungate.arrays import Array
from lungate.imaging.frame import Decoded
from lungate.imaging.memory import make_room
from lungate.limits import WORKING_MEMORY, check_pixels
from lungate.results.reasons import cut_short

START = b"\xff\x4f\xff\x51"
_CODING_STYLE, _START_OF_DATA, _END = b"\xff\x52", b"\xff\x93", b"\xff\xd9"


@dataclass(frozen=True)
class Header:
    shape: tuple[int, int]
    channels: int
    precision: int
    signed: bool
    levels: int  # how many times the image can be halved by leaving out detail
    lossless: bool
    start: int  # of the codestream


def read_header(data: bytes) -> Header:
    """Read here, because no library tells the levels and the wavelet."""
    start = data.find(START)
    if start < 0 or not 0 <= data.find(_START_OF_DATA, start) < data.rfind(_END):
        raise cut_short()
    right, bottom, left, top, channels, depth = struct.unpack_from(">4I16xHB", data, start + 8)
    coding = data.index(_CODING_STYLE, start + 42)
    levels, lossless = data[coding + 9], data[coding + 13] == 1
    if left or top:  # Pillow cannot reduce an image that lies off the origin
        levels = 0
    if b"pclr" in data[:start]:  # a palette makes colours of one channel
        channels, levels = 3, 0
    return Header((bottom - top, right - left), channels, (depth & 0x7F) + 1, depth >= 0x80, levels, lossless, start)


def decode(data: bytes, header: Header, bits: int, signed: bool, enough: int) -> Decoded:
    """`bits` and `signed` are what the values should be. Detail is skipped while `enough` pixels are left a side."""
    check_pixels(*header.shape)
    skip = min(header.levels, max(1, min(header.shape) // enough).bit_length() - 1)
    bytes_each = header.channels * (6 if header.precision <= 8 else 8)  # OpenJPEG works in 32 bits
    # Reducing moves the values a little, so colour, which is rare, is reduced only if it must be.
    is_large = math.prod(header.shape) * bytes_each > WORKING_MEMORY
    is_reducible = header.channels == 1 or (header.channels == 3 and header.precision == 8 and is_large)
    # Averaging values whose sign is misread, or whose spare bits are set, would give nonsense.
    if skip and is_reducible and header.signed == signed and header.precision <= 16:
        make_room(*header.shape, bytes_each=header.channels * 20 / 4**skip)
        values = _decode_reduced(data[header.start :], skip, header.precision, signed)
        magnitude_bits = bits - 1 if signed else bits
        if max(int(values.max()), -int(values.min())) < 1.5 * 2**magnitude_bits:
            return Decoded(_centred(values, skip), exact=False)
    make_room(*header.shape, bytes_each=bytes_each)
    return Decoded(imagecodecs.jpeg2k_decode(data, numthreads=1), header.lossless)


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
