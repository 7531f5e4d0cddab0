"""The quick way to a PNG's pixels gives what libpng gives."""

import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from lungate.imaging import png
from tests.kit import forms


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "I;16"])
def test_each_kind_of_png_is_inflated_first_and_keeps_its_pixels(mode):
    noise = np.random.default_rng(0).integers(0, 2**16, (700, 333), np.uint16)
    image = Image.fromarray(noise) if mode == "I;16" else Image.fromarray(noise.astype(np.uint8)).convert(mode)
    image.save(file := io.BytesIO(), "PNG")
    data = file.getvalue()
    assert png._uncompressed(data, 2**20).count(b"IDAT") == 1
    np.testing.assert_array_equal(png.decode(data, 700, 4 * 333), imagecodecs.png_decode(data))


def test_a_changed_byte_is_still_an_error():
    data = bytearray(forms.png(forms.sample()))
    data[len(data) // 2] ^= 1
    with pytest.raises(imagecodecs.PngError):
        png.decode(bytes(data), 700, 2 * 660)
