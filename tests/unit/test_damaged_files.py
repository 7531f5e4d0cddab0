"""A file that lacks part of its picture is an error, and a harmless fault costs no film."""

import io

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate, generate_frames
from pydicom.tag import Tag

from lungate.imaging.decode import decode
from lungate.results.reasons import Reason
from tests.kit import forms
from tests.kit.decoding import reason_for, small_film

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
JPEGS = [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLosslessSV1]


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


def with_stream(film, change):
    film.PixelData = encapsulate([change(next(generate_frames(film.PixelData, number_of_frames=1)))])
    return forms.save(film)


def without_end(stream):
    return stream[: stream.rindex(b"\xff\xd9")]


@pytest.mark.parametrize("syntax", JPEGS, ids=lambda syntax: syntax.keyword)
def test_a_whole_jpeg_stream_needs_no_end_marker(syntax):
    whole = decode(forms.save(small_film(syntax))).pixels
    np.testing.assert_array_equal(decode(with_stream(small_film(syntax), without_end)).pixels, whole)


@given(st.sampled_from([*JPEGS, uid.JPEGLSLossless]), st.integers(3, 1500))
def test_a_jpeg_stream_that_lacks_more_than_its_end_marker_is_cut_short(syntax, missing):
    assert reason_for(with_stream(small_film(syntax), lambda s: without_end(s)[:-missing])) is Reason.TRUNCATED


@pytest.mark.parametrize("syntax", [*JPEGS, uid.JPEG2000Lossless], ids=lambda syntax: syntax.keyword)
def test_bytes_after_a_stream_are_ignored(syntax):
    padded = with_stream(small_film(syntax), lambda stream: stream + b"vendor's note " * 20)
    np.testing.assert_array_equal(decode(padded).pixels, decode(forms.save(small_film(syntax))).pixels)


def test_a_grey_bar_at_the_bottom_is_no_cut():
    barred = np.pad(forms.eight_bit(forms.sample((200, 192))), ((0, 40), (0, 0)), constant_values=128)
    assert decode(forms.pillow(barred, "JPEG")).box[2] == pytest.approx(200 / 240)


@given(st.integers(1, 1500), st.booleans())
def test_spare_bytes_after_the_pixels_are_ignored(words, zeros):
    film = small_film(uid.ExplicitVRLittleEndian)
    whole = decode(forms.save(film)).pixels
    film.PixelData += bytes(2 * words) if zeros else np.random.default_rng(words).bytes(2 * words)
    np.testing.assert_array_equal(decode(forms.save(film)).pixels, whole)


@pytest.mark.parametrize(
    ("tags", "reason"),
    [({"Columns": 659}, Reason.CORRUPT), ({"Rows": 600}, Reason.CORRUPT), ({"Rows": 350}, Reason.MANY_FRAMES)],
)
def test_a_wrong_size_is_not_taken_for_spare_bytes(tags, reason):
    assert reason_for(forms.dicom(forms.sample(), **tags)) is reason


@pytest.mark.parametrize(
    ("keyword", "vr", "written"),
    [
        ("NumberOfFrames", "IS", b"1A"),
        ("NumberOfFrames", "IS", b"1.0 "),
        ("NumberOfFrames", "IS", b"0 "),
        ("WindowCenter", "DS", b"auto"),
        ("PixelPaddingValue", "US", b"\0\0\0"),
        ("ShutterShape", "CS", b"RECTANGULAR "),
        ("VOILUTSequence", "SQ", b"\xfe\xff\0\xe0\x0e\0\0\0\x28\0\x06\x30OW\0\0\2\0\0\0\0\0"),
        ("ModalityLUTSequence", "SQ", b"\xfe\xff\0\xe0\0\0\0\0"),
    ],
)
def test_a_faulty_optional_tag_costs_no_film(keyword, vr, written):
    whole = forms.save(small_film(uid.ExplicitVRLittleEndian))
    film = pydicom.dcmread(io.BytesIO(whole))
    film[keyword] = RawDataElement(Tag(keyword), vr, len(written), written, 0, False, True)
    film.save_as(faulty := io.BytesIO())
    np.testing.assert_array_equal(decode(faulty.getvalue()).pixels, decode(whole).pixels)


def test_zeros_after_the_last_tag_are_not_parsed(film, monkeypatch):
    parsed, raw = [], pydicom.filereader.RawDataElement
    monkeypatch.setattr(
        pydicom.filereader, "RawDataElement", type("Counted", (raw,), {"__init__": lambda *_: parsed.append(1)})
    )
    assert decode(film + bytes(80_000)).shape == (700, 660)
    assert 0 < len(parsed) < 100
