"""A decoder's memory stays bounded, however many pixels a small file holds."""

import ctypes
import sys

from lungate.limits import WORKING_MEMORY, check_pixels
from lungate.results.reasons import Reason, Refusal


def make_room(rows: int, columns: int, *, bytes_each: float) -> None:
    """Call this before a codec, with the memory that decoding takes for each pixel. Refuses what would not fit."""
    check_pixels(rows, columns)
    needed = rows * columns * bytes_each
    if needed > WORKING_MEMORY:
        most = int(WORKING_MEMORY / bytes_each / 1e6)
        words = f"the picture has {columns} x {rows} pixels, and the limit for its encoding is {most} million"
        raise Refusal(Reason.TOO_LARGE, f"{words}: save it smaller, or in grey")
    # Decoders keep freed buffers for the next film. A huge image cannot use them, and would come on top.
    if needed > WORKING_MEMORY / 3 and sys.platform == "linux":
        malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it
        if malloc_trim:
            malloc_trim(0)
