"""From bytes to picture."""

import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from lungate.imaging.decode import decode
from lungate.imaging.geometry import content, resize
from lungate.imaging.image import SIZE
from lungate.limits import MAX_BYTES
from lungate.results.reasons import Reason, Refusal
from tests.kit import forms
from tests.kit.needs import needs_program
from tests.kit.processes import run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def reason_for(data):
    with pytest.raises(Refusal) as refusal:
        decode(data)
    return refusal.value.reason


def levels_apart(first, second):
    """The mean difference in grey levels, once each is on the same scale."""
    first, second = ((each - each.mean()) / each.std() for each in (first, second))
    return 60 * np.abs(first - second).mean()


@pytest.mark.parametrize("name", [*forms.LOSSLESS, *forms.LOSSY])
def test_every_form_gives_the_plain_picture(name, film):
    picture = decode((forms.LOSSLESS | forms.LOSSY)[name](forms.sample()))
    exact = name in forms.LOSSLESS and "2K" not in name.replace(
        "2000", "2K"
    )  # a wavelet level lies part of a pixel to one side
    assert levels_apart(picture.pixels, decode(film).pixels) < (1 if exact else 3)
    assert [notice.code for notice in picture.notices] == (["window_ignored"] if name == "saturating window" else [])


def test_real_files_agree_with_dcmtk(data, tmp_path):
    gaps = {}
    for file in sorted([*data.glob("dicom/chest_*.dcm"), *data.glob("dicom/other_RG*.dcm")]):
        picture, header = decode(file.read_bytes()), pydicom.dcmread(file, force=True)
        renderer = needs_program("dcml2pnm" if "JLS" in file.name else "dcmj2pnm")
        window = ["+Wi", "1"] if "WindowCenter" in header else ["+Wm"]
        if run(renderer, *window, "+on", file, tmp_path / "out.png", ok=False).returncode == 0:
            theirs = cv2.imread(str(tmp_path / "out.png"), cv2.IMREAD_GRAYSCALE)
            gaps[file.name] = np.abs(
                resize(theirs[picture.window(theirs.shape)], (SIZE, SIZE)) - 255 * picture.pixels
            ).mean()
    print(gaps)
    assert len(gaps) >= 15  # it has no JPEG 2000
    assert max(gaps.values()) < 2, gaps


def test_a_lossy_overshoot_is_clipped_not_wrapped():
    pixels = forms.sample() >> 2
    pixels[300:400, 300:400] = 1030
    picture = decode(forms.dicom(pixels, uid.JPEGExtended12Bit, BitsStored=10))
    assert picture.pixels[120:135, 125:145].min() > 0.99


@pytest.mark.parametrize("encode", [imagecodecs.htj2k_encode, imagecodecs.jpeg2k_encode])
def test_a_reduced_picture_overshoots_without_wrapping(encode):
    pixels = forms.sample((1200, 1200)) << 4
    pixels[301:500, 301:500], pixels[701:900, 701:900] = 0, 65535
    film = forms.dataset(pixels, uid.JPEG2000Lossless, BitsStored=16)
    film.PixelData = encapsulate([bytes(encode(pixels, reversible=True))])
    assert np.abs(decode(forms.save(film)).pixels - decode(forms.dicom(pixels, BitsStored=16)).pixels).max() < 0.35


def test_padding_in_a_corner_reads_as_black():
    plain, padded = forms.sample().copy(), forms.sample().copy()
    plain[:80, :80], padded[:80, :80] = plain.min(), 65535
    assert levels_apart(decode(forms.padded(padded)).pixels, decode(forms.dicom(plain)).pixels) < 0.2


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_exif_orientation_is_applied_once(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    turned = forms.pillow(forms.eight_bit(forms.sample((300, 260))), kind, exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(turned))))
    assert decode(turned).shape == shown.shape
    assert levels_apart(decode(turned).pixels, decode(forms.png(shown)).pixels) < 0.1


@given(st.integers(9, 16), st.booleans(), st.integers(0, 2**32 - 1))
def test_values_go_by_bits_stored_whatever_the_spare_bits_hold(bits, signed, seed):
    values = (forms.sample((128, 128)).astype(np.int64) << bits >> 12) - signed * 2 ** (bits - 1)
    noise = np.random.default_rng(seed).integers(0, 2**16, values.shape) << bits
    stored = ((values & 2**bits - 1) | noise).astype(np.uint16)
    picture = decode(forms.dicom(stored, BitsStored=bits, PixelRepresentation=int(signed)))
    clean = decode(forms.dicom(values.astype(np.int16 if signed else np.uint16), BitsStored=16))
    np.testing.assert_allclose(picture.pixels, clean.pixels, atol=1e-6)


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


@pytest.mark.parametrize("name", [*forms.LOSSLESS, *forms.LOSSY])
def test_a_file_cut_short_is_an_error(name):
    whole = (forms.LOSSLESS | forms.LOSSY)[name](forms.sample((400, 400)))
    for share in (0.5, 0.97):
        assert reason_for(whole[: int(share * len(whole))]) is Reason.TRUNCATED


@pytest.mark.parametrize("syntax", [*forms.ENCODERS, uid.RLELossless], ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_a_stream_cut_short_inside_a_whole_file_is_an_error(syntax, ending):
    film = forms.dataset(forms.eight_bit(forms.sample()) if syntax == uid.JPEGBaseline8Bit else forms.sample(), syntax)
    stream = next(generate_frames(film.PixelData, number_of_frames=1))
    film.PixelData = encapsulate([stream[: len(stream) * 3 // 4] + ending])
    assert reason_for(forms.save(film)) in (Reason.TRUNCATED, Reason.CORRUPT)


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"Modality": "CT"}, Reason.OTHER_MODALITY),
        ({"Modality": "US"}, Reason.OTHER_MODALITY),
        ({"PresentationIntentType": "FOR PROCESSING"}, Reason.FOR_PROCESSING),
        ({"SOPClassUID": uid.DigitalXRayImageStorageForProcessing}, Reason.FOR_PROCESSING),
        ({"NumberOfFrames": 30}, Reason.MANY_FRAMES),
        ({"Rows": 60_000, "Columns": 60_000}, Reason.TOO_LARGE),
        ({"Columns": 600}, Reason.CORRUPT),
        ({"Rows": None}, Reason.CORRUPT),
    ],
)
def test_tags_that_rule_out_a_score(tags, reason):
    assert reason_for(forms.dicom(forms.sample(), **tags)) is reason


def test_what_is_no_film():
    report = forms.dataset(forms.sample(), SOPClassUID=uid.ComprehensiveSRStorage)
    del report.PixelData
    assert reason_for(forms.save(report)) is Reason.NOT_AN_IMAGE
    assert reason_for(b"") is reason_for(b"%PDF-1.7 and so on") is Reason.UNSUPPORTED_FORMAT
    assert reason_for(forms.png(np.full((300, 300), 7, np.uint8))) is Reason.BLANK
    assert reason_for(forms.png(forms.sample((64, 64)))) is Reason.TOO_SMALL


def test_a_small_file_that_claims_a_huge_picture_reaches_no_codec(monkeypatch):
    png = bytearray(forms.png(forms.sample((128, 128))))
    png[16:24] = struct.pack(">II", 50_000, 50_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    jpeg = forms.dicom(forms.sample((128, 128)), uid.JPEGLosslessSV1).replace(b"\x0c\0\x80\0\x80", b"\x0c\xf0\0\xf0\0")
    j2k = forms.dicom(forms.sample((128, 128)), uid.JPEG2000).replace(b"\0\0\0\x80\0\0\0\x80", b"\0\1\0\0\0\1\0\0", 1)
    bomb = forms.dataset(forms.sample((128, 128)), uid.DeflatedExplicitVRLittleEndian)
    bomb.PixelData = bytes(MAX_BYTES)
    for codec in ("png_decode", "jpeg8_decode", "jpeg2k_decode"):
        monkeypatch.setattr(imagecodecs, codec, None)
    assert {reason_for(data) for data in (bytes(png), jpeg, j2k, forms.save(bomb))} == {Reason.TOO_LARGE}
