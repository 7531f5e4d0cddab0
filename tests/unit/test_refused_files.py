"""Files that hold no one film, or too large a one, and what their sender is told."""

import gzip
import struct
import zlib

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid

from lungate.imaging.decode import decode
from lungate.limits import MAX_BYTES
from lungate.results.reasons import Reason, Refusal
from tests.kit import forms
from tests.kit.decoding import reason_for

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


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
