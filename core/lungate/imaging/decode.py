"""From bytes to a grey image. Native codecs run here, so servers call this through `pool.Decoders`."""

from collections.abc import Sequence

import numpy as np

from lungate.imaging.formats import read_frame
from lungate.imaging.frame import Frame
from lungate.imaging.image import SIZE, GreyImage
from lungate.imaging.render import render
from lungate.limits import check_bytes
from lungate.results.reasons import Reason, Refusal, cut_short


def decode(data: bytes | memoryview, *, sizes: Sequence[tuple[int, int]] = (), preview: bool = False) -> GreyImage:
    """`sizes` are for `GreyImage.resized`. Raises `Refusal`, and nothing else, for a file that gives no image."""
    check_bytes(len(data))
    try:
        return _decode(data, sizes, preview)
    except Refusal:
        raise
    except MemoryError as error:
        raise Refusal(Reason.TOO_LARGE, "decoding the file needs more memory than the limit") from error
    except EOFError as error:
        raise cut_short() from error
    except Exception as error:  # parsers fail in every way, with messages that may quote the file
        raise Refusal(Reason.CORRUPT, "the file is damaged: its header or pixel data cannot be decoded") from error


def _decode(data: bytes | memoryview, sizes: Sequence[tuple[int, int]], preview: bool) -> GreyImage:
    frame = _read(data, SIZE)
    image = render(frame, (SIZE, SIZE), preview=preview)
    for size in sorted(sizes, key=max):
        # A larger size is read afresh, so that the usual pixels do not depend on which sizes are asked for.
        if max(size) > SIZE and frame.values.shape != frame.shape:
            del frame
            frame = _read(data, max(size))
        image.resized[size] = render(frame, size, keep_levels=frame.values.dtype == np.uint8).pixels
    return image


def _read(data: bytes | memoryview, side: int) -> Frame:
    return read_frame(data, enough=side + side // 8).without_padding()  # an eighth more, for a border
