"""PNG pixels. libpng spends most of its time in zlib, so libdeflate inflates them first, in about half that time."""

import zlib
from contextlib import suppress

import imagecodecs

from lungate.arrays import Array

_SIGNATURE_BYTES = 8
_MOST_BYTES = 20 * 2**20  # of pixels. The quick way holds them three times over


def decode(data: bytes, rows: int, row_bytes: int) -> Array:
    """`row_bytes` is the most that a row of pixels may take."""
    most = rows * (row_bytes + 8)  # each row has a filter byte, in each pass of an interlaced image
    if most <= _MOST_BYTES:
        with suppress(imagecodecs.DeflateError, ValueError):  # libpng has the last word on a damaged file
            data = _uncompressed(data, most)
    return imagecodecs.png_decode(data)


def _uncompressed(data: bytes, most: int) -> bytes:
    """The same PNG file, with its image data in one chunk of stored blocks."""
    view, pieces = memoryview(data), []
    start = at = _SIGNATURE_BYTES
    while True:
        kind, end = data[at + 4 : at + 8], at + 8 + int.from_bytes(data[at : at + 4])
        if end + 4 > len(data):
            raise ValueError("the file is cut short")
        if kind == b"IDAT":
            pieces.append(view[at + 8 : end])
        elif pieces:
            break
        else:
            start = end + 4
        at = end + 4
    # The stream's own checksum is verified here, and covers all that the chunks' CRCs do.
    stored = imagecodecs.deflate_encode(imagecodecs.deflate_decode(b"".join(pieces), out=most), 0)
    crc = imagecodecs.deflate_crc32(stored, zlib.crc32(b"IDAT"))
    return b"".join([view[:start], len(stored).to_bytes(4), b"IDAT", stored, crc.to_bytes(4), view[at:]])
