"""JPEG streams: baseline, 12-bit, progressive, lossless and JPEG-LS."""

import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import imagecodecs
import numpy as np

from lungate.arrays import Array
from lungate.imaging.frame import Decoded
from lungate.imaging.memory import make_room
from lungate.results.reasons import Reason, Refusal, cut_short

_START_OF_SCAN, _RESTART_INTERVAL, _END = 0xDA, 0xDD, b"\xff\xd9"
_PROGRESSIVE, _LOSSLESS, _JPEG_LS = (0xC2, 0xCA), 0xC3, 0xF7
_FRAME_MARKERS = {*range(0xC0, 0xD0), _JPEG_LS} - {0xC4, 0xC8, 0xCC}
_FILLER = bytes(range(0x55, 0xD5))


@dataclass(frozen=True)
class Header:
    kind: int  # the frame marker
    precision: int
    shape: tuple[int, int]
    channels: int
    working_bytes: float  # for each pixel, besides the output
    has_restarts: bool
    scan_start: int


def read_header(stream: bytes) -> Header:
    """Read here, because no library tells the size of every kind without decoding it."""
    segments: dict[int, bytes] = {}
    at = 2
    while _START_OF_SCAN not in segments:
        at = stream.find(b"\xff", at)  # like libjpeg, step over stray bytes
        if not 0 <= at < len(stream) - 4:
            raise cut_short()
        marker = stream[at + 1]
        if marker in (0x00, 0xFF) or 0xD0 <= marker <= 0xD8:  # these have no length
            at += 1
            continue
        end = at + 2 + int.from_bytes(stream[at + 2 : at + 4])
        segments.setdefault(marker, stream[at + 4 : end])
        at = end
    kind = next((marker for marker in segments if marker in _FRAME_MARKERS), None)
    if kind is None:
        raise Refusal(Reason.CORRUPT, "the compressed picture has no valid header")
    precision, rows, columns, channels = struct.unpack_from(">BHHB", segments[kind])
    working_bytes = 1.0
    if kind in _PROGRESSIVE:  # every coefficient is kept until the last scan
        blocks = [(sampling >> 4) * (sampling & 15) for sampling in segments[kind][7::3]]
        working_bytes = 2.6 * sum(blocks) / max(blocks)  # 2 bytes each, and what the allocator wastes
    return Header(kind, precision, (rows, columns), channels, working_bytes, _RESTART_INTERVAL in segments, at)


def decode(stream: bytes, header: Header, *, rgb: bool) -> Decoded:
    """`rgb` says that three channels are stored as they are, and not as YCbCr."""
    size = 1 if header.precision <= 8 else 2
    make_room(*header.shape, bytes_each=header.channels * size + max(size, header.working_bytes))
    if header.kind == _JPEG_LS:
        # Near-lossless values are clamped by the codec, so they too never overshoot.
        return Decoded(decode_whole(stream, header, imagecodecs.jpegls_decode), exact=True)
    stored_as, wanted = None, None
    if header.channels == 3 and header.kind != _LOSSLESS:
        stored_as, wanted = "RGB" if rgb else "YCbCr", "RGB"

    def codec(data: bytes) -> Array:
        return imagecodecs.jpeg8_decode(data, colorspace=stored_as, outcolorspace=wanted)

    return Decoded(decode_whole(stream, header, codec), exact=header.kind == _LOSSLESS)


def decode_whole(stream: bytes, header: Header, codec: Callable[[bytes], Array]) -> Array:
    """Decode, and refuse a stream that is cut short. libjpeg would paint the rest mid-grey and report success."""
    end = stream.rfind(_END, header.scan_start)
    if end < 0:
        return _decode_without_end(stream, header, codec)
    values = codec(stream)
    grey = 1 << (header.precision - 1)
    if header.kind == _JPEG_LS or not (values[-1] == grey).all() or (values[0] == grey).all():
        return values
    if header.has_restarts:  # a cut between two intervals looks like a whole stream to the check below
        raise cut_short()
    del values
    return _decode_if_whole(stream[:end], codec)


def _decode_without_end(stream: bytes, header: Header, codec: Callable[[bytes], Array]) -> Array:
    """Some writers leave out the end marker of a whole stream."""
    if header.kind in _PROGRESSIVE:  # whole scans may be missing
        raise cut_short()
    try:
        if header.kind == _JPEG_LS:  # its codec notices a cut
            return codec(stream + _END)
        values = _decode_if_whole(stream, codec)
    except OSError, RuntimeError:
        raise cut_short() from None
    if header.has_restarts and (values[-1, -1] == 1 << (header.precision - 1)).all():
        raise cut_short()
    return values


def _decode_if_whole(body: bytes, codec: Callable[[bytes], Array]) -> Array:
    """A codec reads past the end only of a stream that is cut short, so only then do more bytes change the image."""
    with_more = zlib.crc32(np.ascontiguousarray(codec(body + _FILLER + _END)).data)
    values = codec(body + _END)
    if zlib.crc32(np.ascontiguousarray(values).data) != with_more:
        raise cut_short()
    return values
