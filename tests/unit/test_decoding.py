"""From bytes to a grey image."""

import gzip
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
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate, generate_frames
from pydicom.tag import Tag

from lungate.imaging import dicom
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
    film = forms.dataset(pixels, uid.JPEG2000Lossless, BitsStored=16)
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


def with_stream(film, change):
    film.PixelData = encapsulate([change(next(generate_frames(film.PixelData, number_of_frames=1)))])
    return forms.save(film)


def small_film(syntax):
    pixels = forms.sample((200, 190))
    return forms.dataset(forms.eight_bit(pixels) if syntax == uid.JPEGBaseline8Bit else pixels, syntax)


def without_end(stream):
    return stream[: stream.rindex(b"\xff\xd9")]


JPEGS = [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLosslessSV1]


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


def test_a_tiff_may_hold_a_thumbnail_but_no_second_film():
    pixels = forms.sample((200, 190))
    first = forms.tiff(pixels)
    assert decode(forms.tiff(pixels[::8, ::8], subfiletype=1, appendto=first)).shape == pixels.shape
    assert reason_for(forms.tiff(pixels, appendto=first)) is Reason.MANY_FRAMES


def dicomdir():
    listing = pydicom.Dataset()
    listing.DirectoryRecordSequence, listing.file_meta = [], pydicom.FileMetaDataset()
    listing.file_meta.MediaStorageSOPClassUID = uid.MediaStorageDirectoryStorage
    listing.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid()
    listing.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return forms.save(listing)


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda pixels: forms.pillow(pixels, "PDF"), "PDF.*export"),
        (lambda pixels: forms.pillow(pixels, "GIF"), "GIF.*save it as"),
        (lambda pixels: forms.pillow(pixels, "AVIF", speed=10), "AVIF.*save it as"),
        (lambda pixels: forms.pillow(pixels, "PPM"), "Netpbm.*save it as"),
        (lambda pixels: bytes(imagecodecs.jpegxl_encode(pixels, effort=1)), "JPEG XL.*save it as"),
        (lambda pixels: gzip.compress(forms.dicom(pixels)), "gzip.*unpack"),
        (lambda pixels: b"\n<!DOCTYPE html><title>Sign in</title>", "web page.*export"),
        (lambda pixels: dicomdir(), "DICOMDIR.*folder"),
        (lambda pixels: forms.jpeg_xl(pixels).replace(b".4.110", b".4.102"), "MPEG-4.*uncompressed"),
        (lambda pixels: forms.jpeg_xl(pixels).replace(b".4.110", b".4.999"), r"4\.999.*uncompressed"),
    ],
)
def test_other_formats_are_named_with_what_to_do(write, words):
    with pytest.raises(Refusal, match=words):
        decode(write(forms.eight_bit(forms.sample((128, 128)))))


def test_colour_that_would_not_fit_in_memory_reaches_no_codec(monkeypatch):
    png = bytearray(forms.png(np.dstack([forms.sample((128, 128))] * 4)))
    png[16:24] = struct.pack(">II", 7000, 7000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    monkeypatch.setattr(imagecodecs, "png_decode", None)
    assert reason_for(bytes(png)) is Reason.TOO_LARGE


def test_zeros_after_the_last_tag_are_not_parsed(film, monkeypatch):
    parsed, raw = [], pydicom.filereader.RawDataElement
    monkeypatch.setattr(
        pydicom.filereader, "RawDataElement", type("Counted", (raw,), {"__init__": lambda *_: parsed.append(1)})
    )
    assert decode(film + bytes(80_000)).shape == (700, 660)
    assert 0 < len(parsed) < 100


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
