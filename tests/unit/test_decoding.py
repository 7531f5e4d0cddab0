"""From a sound file's bytes to the grey image that a viewer would show."""

import io

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pydicom import uid
from pydicom.encaps import encapsulate

from lungate.imaging import dicom
from lungate.imaging.decode import decode
from lungate.imaging.geometry import content, resize
from lungate.imaging.image import SIZE
from lungate.results.reasons import Refusal
from tests.kit import forms
from tests.kit.decoding import levels_apart
from tests.kit.needs import needs_program
from tests.kit.processes import run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("name", [*forms.LOSSLESS, *forms.LOSSY])
def test_every_form_gives_the_plain_picture(name, film):
    image = decode((forms.LOSSLESS | forms.LOSSY)[name](forms.sample()))
    is_wavelet = "2000" in name or "2K" in name  # a wavelet level lies part of a pixel to one side
    exact = name in forms.LOSSLESS and not is_wavelet
    assert levels_apart(image.pixels, decode(film).pixels) < (1 if exact else 3)
    assert [notice.code for notice in image.notices] == (["window_ignored"] if name == "saturating window" else [])


def test_real_files_agree_with_dcmtk(data, tmp_path):
    gaps = {}
    for file in sorted([*data.glob("dicom/chest_*.dcm"), *data.glob("dicom/other_RG*.dcm")]):
        image, header = decode(file.read_bytes()), pydicom.dcmread(file, force=True)
        renderer = needs_program("dcml2pnm" if "JLS" in file.name else "dcmj2pnm")
        window = ["+Wi", "1"] if "WindowCenter" in header else ["+Wm"]
        if run(renderer, *window, "+on", file, tmp_path / "out.png", ok=False).returncode == 0:
            theirs = cv2.imread(str(tmp_path / "out.png"), cv2.IMREAD_GRAYSCALE)
            gaps[file.name] = np.abs(
                resize(theirs[image.window(theirs.shape)], (SIZE, SIZE)) - 255 * image.pixels
            ).mean()
    print(gaps)
    assert len(gaps) >= 15  # it has no JPEG 2000
    assert max(gaps.values()) < 2, gaps


def test_a_lossy_overshoot_is_clipped_not_wrapped():
    pixels = forms.sample() >> 2
    pixels[300:400, 300:400] = 1030
    image = decode(forms.dicom(pixels, uid.JPEGExtended12Bit, BitsStored=10))
    assert image.pixels[120:135, 125:145].min() > 0.99


@pytest.mark.parametrize("encode", [imagecodecs.htj2k_encode, imagecodecs.jpeg2k_encode])
def test_a_reduced_picture_overshoots_without_wrapping(encode):
    pixels = forms.sample((1200, 1200)) << 4
    pixels[301:500, 301:500], pixels[701:900, 701:900] = 0, 65535
    film = forms.dataset(pixels >> 4, uid.JPEG2000Lossless, BitsStored=16)
    film.PixelData = encapsulate([bytes(encode(pixels, reversible=True))])
    assert np.abs(decode(forms.save(film)).pixels - decode(forms.dicom(pixels, BitsStored=16)).pixels).max() < 0.35


def test_padding_in_a_corner_reads_as_black():
    plain, padded = forms.sample().copy(), forms.sample().copy()
    plain[:80, :80], padded[:80, :80] = plain.min(), 65535
    assert levels_apart(decode(forms.padded(padded)).pixels, decode(forms.dicom(plain)).pixels) < 0.2


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
def test_exif_orientation_is_applied_once(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    turned = forms.pillow(forms.eight_bit(forms.sample((300, 260))), kind, exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(turned))).convert("L"))
    assert decode(turned).shape == shown.shape
    assert levels_apart(decode(turned).pixels, decode(forms.png(shown)).pixels) < 0.2


@given(st.integers(9, 16), st.booleans(), st.integers(0, 2**32 - 1))
def test_values_go_by_bits_stored_whatever_the_spare_bits_hold(bits, signed, seed):
    values = (forms.sample((128, 128)).astype(np.int64) << bits >> 12) - signed * 2 ** (bits - 1)
    noise = np.random.default_rng(seed).integers(0, 2**16, values.shape) << bits
    stored = ((values & 2**bits - 1) | noise).astype(np.uint16)
    image = decode(forms.dicom(stored, BitsStored=bits, PixelRepresentation=int(signed)))
    clean = decode(forms.dicom(values.astype(np.int16 if signed else np.uint16), BitsStored=16))
    np.testing.assert_allclose(image.pixels, clean.pixels, atol=1e-6)


@given(st.tuples(*[st.integers(0, 150)] * 4), st.integers(0, 65535))
def test_any_flat_border_is_found(widths, value):
    top, left, bottom, right = widths
    film = np.random.default_rng(0).integers(0, 4096, (200, 180), np.uint16)
    assert content(np.pad(film, ((top, bottom), (left, right)), constant_values=value)) == (
        top,
        left,
        top + 200,
        left + 180,
    )


@given(st.integers(1153, 1168), st.integers(1153, 1168))
def test_jpeg_2000_reduces_at_any_size(rows, columns):
    ramp = np.add.outer(np.arange(rows), 2 * np.arange(columns)).astype(np.uint16)
    assert levels_apart(decode(forms.dicom(ramp, uid.JPEG2000Lossless)).pixels, decode(forms.dicom(ramp)).pixels) < 0.5


def test_spare_bits_in_a_compressed_stream_are_still_dropped():
    marked = forms.sample().copy()
    marked[100:300, 100:400] |= 0x8000
    assert (
        levels_apart(decode(forms.dicom(marked, uid.JPEGLSLossless)).pixels, decode(forms.dicom(forms.sample())).pixels)
        == 0
    )


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEG2000Lossless], ids=["whole", "reduced"])
def test_what_any_shutter_hides_is_black(syntax, photometric):
    rows, columns = np.indices((700, 660)) + 1
    visible = (np.hypot(rows - 300, columns - 330) <= 380) & (rows + columns >= 400)
    shown = np.where(visible, forms.sample(), forms.sample()[visible].min())
    stored = np.where(visible, forms.sample(), 4095).astype(np.uint16)
    shutters = {
        "ShutterShape": ["CIRCULAR", "POLYGONAL"],
        "CenterOfCircularShutter": [300, 330],
        "RadiusOfCircularShutter": 380,
        "VerticesOfThePolygonalShutter": [1, 399, 1, 660, 700, 660, 700, 1, 399, 1],
    }
    if photometric == "MONOCHROME1":
        stored = 4095 - stored
    image = decode(forms.dicom(stored, syntax, PhotometricInterpretation=photometric, **shutters))
    assert levels_apart(image.pixels, decode(forms.dicom(shown)).pixels) < 3


def test_a_shutter_of_zeros_is_no_shutter(film):
    edges = ("UpperHorizontal", "LeftVertical", "LowerHorizontal", "RightVertical")
    unused = forms.dicom(forms.sample(), ShutterShape="RECTANGULAR", **{f"Shutter{edge}Edge": 0 for edge in edges})
    np.testing.assert_array_equal(decode(unused).pixels, decode(film).pixels)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian])
@pytest.mark.parametrize("header_bytes", [0, 2**17])
def test_a_large_files_pixels_are_read_in_place_unless_its_header_is_long(syntax, header_bytes, monkeypatch):
    film = forms.dataset(forms.sample((900, 800)), syntax)
    film.add_new(0x00091001, "OB", bytes(header_bytes))
    film.add_new("DataSetTrailingPadding", "OB", bytes(8))
    file = memoryview(forms.save(film))
    assert (dicom._parse_in_place(file) is None) == bool(header_bytes)
    found = decode(file)
    with pytest.raises(Refusal, match="cut short"):
        decode(file[:-100_000])
    monkeypatch.setattr(dicom, "_LARGE_FILE", len(file))
    np.testing.assert_array_equal(found.pixels, decode(file).pixels)
