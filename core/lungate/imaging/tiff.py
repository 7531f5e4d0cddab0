"""TIFF files."""

import io
import math
from dataclasses import replace

import imagecodecs
import numpy as np
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2, TiffImageFile

from lungate.imaging.frame import Frame
from lungate.imaging.memory import make_room
from lungate.imaging.raster import read_with_pillow
from lungate.results.reasons import Reason, Refusal, cut_short

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_SEPARATE_PLANES = 2
_THUMBNAIL = 1
_MOST_PAGES = 32


def read_tiff(data: bytes, enough: int) -> Frame:
    index, tags = _only_page(data)
    starts = tags.get(Tag.StripOffsets) or tags.get(Tag.TileOffsets)
    lengths = tags.get(Tag.StripByteCounts) or tags.get(Tag.TileByteCounts) or ()
    if not starts or any(start + length > len(data) for start, length in zip(starts, lengths, strict=False)):
        raise cut_short()
    bits, samples = tags.get(Tag.BitsPerSample, (1,))[0], tags.get(Tag.SamplesPerPixel, 1)
    photometric = tags.get(Tag.PhotometricInterpretation, _BLACK_IS_ZERO)
    if bits < 8 or photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) or samples > 4:
        return _read_other_colours(data, index)
    size = math.ceil(bits / 8)
    make_room(tags[Tag.ImageLength], tags[Tag.ImageWidth], bytes_each=2 * samples * size)
    make_room(tags.get(Tag.TileLength, 0), tags.get(Tag.TileWidth, 0), bytes_each=2 * samples * size)
    pixels = imagecodecs.tiff_decode(data, index=index)  # Pillow would drop the low byte of 16-bit colour
    if samples > 1 and tags.get(Tag.PlanarConfiguration) == _SEPARATE_PLANES:
        pixels = np.moveaxis(pixels, 0, -1)
    return replace(Frame.of(pixels), inverted=photometric == _WHITE_IS_ZERO).upright(tags.get(Tag.Orientation))


def _only_page(data: bytes) -> tuple[int, ImageFileDirectory_v2]:
    """The index and tags of the one page that is no thumbnail."""
    file, header = io.BytesIO(data), data[:16] if data.startswith(b"II+") else data[:8]
    pages, start = [], ImageFileDirectory_v2(header).next
    for index in range(_MOST_PAGES):
        if not start:
            break
        if start >= len(data):
            raise cut_short()
        tags = ImageFileDirectory_v2(header)
        file.seek(start)
        tags.load(file)
        if not tags.get(Tag.NewSubfileType, 0) & _THUMBNAIL:
            pages.append((index, tags))
        start = tags.next if tags.next != start else 0
    if len(pages) > 1:
        raise Refusal(Reason.MANY_FRAMES, "the file holds several pages, not one film")
    return pages[0]


def _read_other_colours(data: bytes, index: int) -> Frame:
    """Palettes, CMYK, YCbCr and fewer than 8 bits. Pillow applies the orientation itself."""
    try:
        image = TiffImageFile(io.BytesIO(data))
    except SyntaxError:
        raise Refusal(Reason.UNSUPPORTED_FORMAT, "this kind of TIFF file is not supported: save it as PNG") from None
    image.seek(index)
    return read_with_pillow(image)
