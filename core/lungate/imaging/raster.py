"""PNG and JPEG files."""

import io

import imagecodecs
import numpy as np
from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from lungate.arrays import Array
from lungate.imaging.frame import Frame, grey
from lungate.imaging.jpeg import CUT_SHORT, check_filled
from lungate.limits import check_pixels
from lungate.results.reasons import Reason, Refusal


def read_png(data: bytes) -> Frame:
    header = PngImageFile(io.BytesIO(data))
    check_pixels(header.height, header.width)
    if header.n_frames > 1:
        raise Refusal(Reason.MANY_FRAMES, "the file is an animation, not one film")
    if data.rfind(b"IEND") < 0:
        raise Refusal(Reason.TRUNCATED, CUT_SHORT)
    pixels = imagecodecs.png_decode(data)  # Pillow would drop the low byte of 16-bit colour
    clear = pixels[..., -1] == 0 if pixels.ndim == 3 and pixels.shape[2] in (2, 4) else None
    return _upright(header, (header.height, header.width), grey(pixels), clear)


def read_jpeg(data: bytes, enough: int) -> Frame:
    image = JpegImageFile(io.BytesIO(data))
    shape = image.height, image.width
    check_pixels(*shape)
    if data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda", 0, 2**17):
        raise Refusal(Reason.TRUNCATED, CUT_SHORT)
    image.draft("L", (enough, enough))
    pixels = np.asarray(image.convert("L"))
    check_filled(pixels, 8)
    return _upright(image, shape, pixels, None)


def _upright(image: Image.Image, shape: tuple[int, int], pixels: Array, clear: Array | None) -> Frame:
    # PngImageFile's own getexif decodes the whole picture again.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    transposed = orientation in (5, 6, 7, 8)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1

    def turn(array: Array) -> Array:
        return np.ascontiguousarray((array.T if transposed else array)[::down, ::across])

    return Frame(turn(pixels), shape[::-1] if transposed else shape, None if clear is None else turn(clear))
