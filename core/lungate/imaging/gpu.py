"""JPEG Lossless on an NVIDIA GPU, through nvImageCodec. It is used if LUNGATE_JPEG_LOSSLESS is `cuda`."""

import os
from functools import cache
from importlib import import_module

import imagecodecs
import numpy as np

from lungate.arrays import Array
from lungate.errors import BackendError

VARIABLE = "LUNGATE_JPEG_LOSSLESS"


class GpuDecoder:
    def __init__(self) -> None:
        """Raises `BackendError` unless it decodes a sample bit for bit."""
        try:
            nvimgcodec = import_module("nvidia.nvimgcodec")
        except ImportError as error:
            raise BackendError(f"{VARIABLE}=cuda needs the package nvidia-nvimgcodec-cu13[nvjpeg]") from error
        try:
            self._decoder = nvimgcodec.Decoder(max_num_cpu_threads=1)
        except RuntimeError as error:
            raise BackendError(f"{VARIABLE}=cuda needs an NVIDIA GPU and its driver: {error}") from error
        self._options = nvimgcodec.DecodeParams(
            apply_exif_orientation=False, color_spec=nvimgcodec.ColorSpec.UNCHANGED, allow_any_depth=True
        )
        sample = np.random.default_rng(0).integers(0, 4096, (256, 256), np.uint16)
        stream = bytes(imagecodecs.jpeg8_encode(sample, lossless=True, predictor=1, bitspersample=12))
        found = self.decode([stream])
        if found is None or not np.array_equal(found[0], sample):
            raise BackendError("nvImageCodec does not decode JPEG Lossless here: check that nvJPEG is installed")

    def decode(self, streams: list[bytes]) -> list[Array] | None:
        """Grey images. None if it cannot take one of the streams."""
        try:
            images = self._decoder.decode(streams, params=self._options)
            if len(images) < len(streams) or any(image is None for image in images):
                return None
            arrays = [np.asarray(image.cpu()) for image in images]
        except RuntimeError:
            return None
        return [array.reshape(array.shape[:2]) for array in arrays]


@cache
def gpu_decoder() -> GpuDecoder | None:
    """This process's own, if one is asked for."""
    choice = os.environ.get(VARIABLE) or "cpu"
    if choice not in ("cpu", "cuda"):
        raise BackendError(f"{VARIABLE} must be cpu or cuda")
    return GpuDecoder() if choice == "cuda" else None
