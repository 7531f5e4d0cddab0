"""A pydicom Dataset or an array as a file, so that it takes the same way as any other film."""

import io

import imagecodecs
import numpy as np
from pydicom import Dataset


def encode(film: object) -> bytes:
    if isinstance(film, Dataset):
        film.save_as(buffer := io.BytesIO())
        return buffer.getvalue()
    if isinstance(film, np.ndarray):
        return bytes(imagecodecs.png_encode(np.ascontiguousarray(film), level=0))
    raise TypeError(f"a film is a path, bytes, a pydicom Dataset or a NumPy array, not {type(film).__name__}")
