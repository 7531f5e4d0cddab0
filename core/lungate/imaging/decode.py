"""Bytes to picture. Native codecs run here, so servers call this through `pool.Decoders`."""

from collections.abc import Sequence

import numpy as np

from lungate.arrays import Array
from lungate.imaging.dicom import read_dicom
from lungate.imaging.frame import Frame
from lungate.imaging.geometry import centre, content, extremes, resize
from lungate.imaging.image import SIZE, GreyImage, view_shape
from lungate.imaging.raster import read_jpeg, read_png
from lungate.imaging.tags import tag_notices
from lungate.limits import MIN_SIDE, check_bytes
from lungate.results.notices import NoticeCode
from lungate.results.reasons import Reason, Refusal
from lungate.results.wording import notice


def decode(data: bytes, *, sizes: Sequence[tuple[int, int]] = (), preview: bool = False) -> GreyImage:
    """`sizes` are for `GreyImage.resized`. Raises `Refusal`, and nothing else, for a file that gives no picture."""
    check_bytes(len(data))
    try:
        frame = _read(data, SIZE + SIZE // 8)
        image = _picture(frame, (SIZE, SIZE), preview)
        for size in sizes:
            # A larger size is read afresh, so that the usual pixels do not depend on which sizes are asked for.
            side = max(size)
            detailed = _read(data, side + side // 8) if side > SIZE else frame
            image.resized[size] = _picture(detailed, size, preview=False, stretch=False).pixels
        return image
    except Refusal:
        raise
    except MemoryError as error:
        raise Refusal(Reason.TOO_LARGE, "decoding the file needs more memory than the limit") from error
    except Exception as error:  # parsers fail in every way, with messages that may quote the file
        if isinstance(error, EOFError) or "truncated" in str(error).lower():
            raise Refusal(Reason.TRUNCATED, "the file is cut short") from error
        raise Refusal(Reason.CORRUPT, "the file is damaged: its header or pixel data cannot be decoded") from error


def _read(data: bytes, enough: int) -> Frame:
    """A codec may skip detail as long as `enough` pixels are left along each side."""
    if data[128:132] == b"DICM" or data[:2] in (b"\x02\0", b"\x08\0", b"\0\x08") or data[:4] == b"DICM":
        return read_dicom(bytes(128) + data if data[:4] == b"DICM" else data, enough)
    if data.startswith((b"\x89PNG", b"\xff\xd8")):
        return read_png(data) if data.startswith(b"\x89PNG") else read_jpeg(data, enough)
    raise Refusal(Reason.UNSUPPORTED_FORMAT, "the file is not DICOM, PNG or JPEG" if data else "the file is empty")


def _picture(frame: Frame, size: tuple[int, int], preview: bool, stretch: bool = True) -> GreyImage:
    def refusal(reason: Reason, words: str) -> Refusal:
        return Refusal(reason, words, frame.tags.instance_uid, frame.tags.study_uid)

    if min(frame.shape) < MIN_SIDE:
        words = f"the picture is {frame.shape[1]} x {frame.shape[0]} pixels, and each side needs at least {MIN_SIDE}"
        raise refusal(Reason.TOO_SMALL, words)
    values = _without_padding(frame)
    top, left, bottom, right = content(values)
    inside = values[top:bottom, left:right]
    small = frame.rescale(resize(inside, size))
    reach = np.concatenate([frame.rescale(np.array(extremes(inside), np.float32)), small.ravel()])
    if not stretch and values.dtype == np.uint8:
        reach = frame.rescale(np.array([0, 255], np.float32))
    low, high = reach.min(), reach.max()
    if not np.isfinite(high - low):
        raise refusal(Reason.CORRUPT, "the rescale tags give impossible values")
    if np.ptp(small) <= 1e-5 * np.abs(small).max():
        raise refusal(Reason.BLANK, "the picture is blank")

    def own_range(rescaled: Array) -> Array:
        return np.clip((rescaled - low) / (high - low), 0, 1)

    saturates = frame.window is not None and _saturated(frame.window(small)) - _saturated(own_range(small)) > 0.25
    window = own_range if frame.window is None or saturates else frame.window

    def show(rescaled: Array) -> Array:
        return (1 - window(rescaled) if frame.inverted else window(rescaled)).astype(np.float32, copy=False)

    rows, columns = values.shape
    pixels, whole = show(small), None
    if preview:  # stretched over the film's averages, so that one hot pixel or a wide window does not dim it
        whole = show(frame.rescale(resize(values, view_shape(frame.shape))))
        whole = np.rint(255 * np.clip((whole - pixels.min()) / (np.ptp(pixels) + 1e-9), 0, 1)).astype(np.uint8)
    notices = tag_notices(frame.tags)
    if saturates:
        notices += (notice(NoticeCode.WINDOW_IGNORED),)
    return GreyImage(
        pixels=pixels,
        shape=frame.shape,
        box=(top / rows, left / columns, bottom / rows, right / columns),
        tags=frame.tags,
        notices=notices,
        preview=whole,
    )


def _without_padding(frame: Frame) -> Array:
    """Padding becomes the film's own black."""
    if frame.padding is None or not frame.padding.any():
        return frame.values
    film = frame.values[::4, ::4][~frame.padding[::4, ::4]]
    if not film.size:
        return frame.values
    return np.where(frame.padding, film.max() if frame.inverted else film.min(), frame.values)


def _saturated(brightness: Array) -> float:
    return float(np.mean(np.abs(centre(brightness) - 0.5) > 0.496))
