"""PNG, JPEG, BMP, WebP and JPEG 2000 files. The header comes first, so that a false size never reaches a codec."""

import io
from dataclasses import replace

import imagecodecs
import numpy as np
from PIL import ExifTags, Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from lungate.arrays import Array
from lungate.imaging import jpeg, jpeg2000, png
from lungate.imaging.frame import Frame
from lungate.imaging.memory import make_room
from lungate.results.reasons import Reason, Refusal, cut_short


def read_png(data: bytes, enough: int) -> Frame:
    if data.rfind(b"IEND") < 0:
        raise cut_short()
    header = PngImageFile(io.BytesIO(data))
    _check_still(header.n_frames)
    depth, colour_type = data[24:26]
    channels = {0: 1, 4: 2, 6: 4}.get(colour_type, 3)
    if "transparency" in header.info:
        channels += 1
    size = 2 if depth == 16 else 1
    mask = 1 if channels in (2, 4) else 0
    make_room(header.height, header.width, bytes_each=(channels + 1) * size + mask)
    # Not Pillow, which would drop the low byte of 16-bit colour.
    frame = Frame.of(png.decode(data, header.height, header.width * channels * size))
    return frame.upright(_orientation(header))


def read_jpeg(data: bytes, enough: int) -> Frame:
    def decode(stream: bytes) -> Array:
        image = JpegImageFile(io.BytesIO(stream))
        image.draft("L", (enough, enough))
        return np.asarray(image.convert("L"))

    header = jpeg.read_header(data)
    make_room(*header.shape, bytes_each=header.working_bytes)
    frame = Frame(jpeg.decode_whole(data, header, decode), header.shape)
    return frame.upright(_orientation(JpegImageFile(io.BytesIO(data))))


def read_bmp(data: bytes, enough: int) -> Frame:
    if len(data) < int.from_bytes(data[2:6], "little") - 2:  # some writers count two bytes that they leave out
        raise cut_short()
    return read_with_pillow(BmpImageFile(io.BytesIO(data)))


def read_webp(data: bytes, enough: int) -> Frame:
    if len(data) < 8 + int.from_bytes(data[4:8], "little"):
        raise cut_short()
    header = WebPImageFile(io.BytesIO(data))
    _check_still(header.n_frames)
    make_room(header.height, header.width, bytes_each=8)
    return Frame.of(imagecodecs.webp_decode(data)).upright(_orientation(header))


def read_jpeg_2000(data: bytes, enough: int) -> Frame:
    header = jpeg2000.read_header(data)
    values = jpeg2000.decode(data, header, header.precision, header.signed, enough).values
    if header.precision == 8 and not header.signed and values.dtype != np.uint8:  # a reduced image has wider values
        values = values.clip(0, 255).astype(np.uint8)
    return replace(Frame.of(values), shape=header.shape)


def read_with_pillow(image: Image.Image) -> Frame:
    """For images of at most 8 bits a sample, whatever their palette or colour space."""
    make_room(image.height, image.width, bytes_each=4 if len(image.getbands()) == 1 else 13)
    return Frame.of(np.asarray(image.convert("L")))


def _check_still(frames: int) -> None:
    if frames > 1:
        raise Refusal(Reason.MANY_FRAMES, "the file is an animation, not one film")


def _orientation(image: Image.Image) -> object:
    # PngImageFile's own getexif decodes the whole image again.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation)
