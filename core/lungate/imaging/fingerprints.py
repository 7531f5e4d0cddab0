"""A perceptual hash, by which a film is known again at another size, contrast or compression, though not cropped."""

from collections.abc import Sequence

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.geometry import resize

LENGTH = 32  # bytes
# Of 256 bits. Among 11,898 public films, no two of different patients were closer than 65.
_MAX_DISTANCE = 56
_CHUNK = 2048  # films compared at once, which bounds the memory


def fingerprint(pixels: Array) -> bytes:
    """The signs of 256 middle frequencies of `GreyImage.pixels`. Releases store these, so this must never change."""
    small = resize(pixels[32:-32, 32:-32], (48, 48))
    detail = small - cv2.GaussianBlur(small, (0, 0), 1.5)  # ribs and edges, without the shape that all chests share
    detail = np.tanh(detail / (np.abs(detail).mean() + 1e-9))  # one bright marker must not decide
    return np.packbits(cv2.dct(detail)[4:20, 4:20] > 0).tobytes()


def matches(some: Sequence[bytes], others: Sequence[bytes]) -> list[tuple[int, int]]:
    """Each pair of positions, one in `some` and one in `others`, whose fingerprints are of the same film."""
    pairs = []
    for start in range(0, len(some), _CHUNK):
        ours = _signs(some[start : start + _CHUNK])
        for other_start in range(0, len(others), _CHUNK):
            theirs = _signs(others[other_start : other_start + _CHUNK])
            distances = (8 * LENGTH - ours @ theirs.T) / 2
            for row, column in np.argwhere(distances <= _MAX_DISTANCE).tolist():
                pairs.append((start + row, other_start + column))
    return sorted(pairs)


def _signs(fingerprints: Sequence[bytes]) -> Array:
    bits = np.unpackbits(np.frombuffer(b"".join(fingerprints), np.uint8))
    return 2 * bits.reshape(len(fingerprints), -1).astype(np.float32) - 1
