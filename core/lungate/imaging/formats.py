"""Which reader a file needs, by its first bytes. Names and extensions are too often wrong."""

import re
from collections.abc import Callable

from lungate.imaging import raster
from lungate.imaging.dicom import read_dicom
from lungate.imaging.frame import Frame
from lungate.imaging.tiff import read_tiff
from lungate.results.reasons import Reason, Refusal

_DICOM = rb".{128}DICM|DICM|\x02\0|\x08\0|\0\x08"  # the last three are first tags, with no preamble
_READERS: dict[bytes, Callable[[bytes, int], Frame]] = {
    rb"\x89PNG": raster.read_png,
    rb"\xff\xd8": raster.read_jpeg,
    rb"II[*+]\0|MM\0\*": read_tiff,
    rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0": raster.read_bmp,
    rb"RIFF....WEBP": raster.read_webp,
    rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51": raster.read_jpeg_2000,
}

_CONVERT = "save it as PNG or JPEG"
_UNPACK = "unpack it, and screen the files in it"
_EXPORT = "export the film itself, as DICOM, PNG or JPEG"
_OTHER_FORMATS = {
    rb"....ftyp(avi[fs]|mif1.{4,20}avif)": f"an AVIF picture: {_CONVERT}",
    rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)": f"a HEIC picture: {_CONVERT}",
    rb"GIF8[79]a": f"a GIF picture: {_CONVERT}",
    rb"\xff\x0a|\0\0\0\x0cJXL ": f"a JPEG XL picture outside DICOM: {_CONVERT}",
    rb"P[1-7]\s+[\d#W]": f"a Netpbm picture: {_CONVERT}",
    rb"8BPS": f"a Photoshop document: {_CONVERT}",
    rb"MM\0\+": f"a big-endian BigTIFF picture: {_CONVERT}",
    rb"%PDF": f"a PDF document: {_EXPORT}",
    rb"PK\x03\x04.{26}(\[Content_Types\]|mimetype)|\xd0\xcf\x11\xe0": f"an office document: {_EXPORT}",
    rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3": f"a video: {_EXPORT}",
    rb".{344}n[i+]1\0|....n[i+]2\0": f"a NIfTI volume: {_EXPORT}",
    rb"(?i:\s*<(!doctype|html|\?xml|svg))": f"a web page or XML document: {_EXPORT}",
    rb"PK(\x03\x04|\x05\x06)": "a zip archive: unzip it, and screen the files in it",
    rb"\x1f\x8b": f"a gzip archive: {_UNPACK}",
    rb".{257}ustar": f"a tar archive: {_UNPACK}",
    rb"7z\xbc\xaf": f"a 7-Zip archive: {_UNPACK}",
    rb"Rar!": f"a RAR archive: {_UNPACK}",
}


def is_dicom(data: bytes | memoryview) -> bool:
    return bool(re.match(_DICOM, data, re.DOTALL))


def read_frame(data: bytes | memoryview, enough: int) -> Frame:
    """A codec may skip detail as long as `enough` pixels are left along each side."""
    if not data:
        raise Refusal(Reason.UNSUPPORTED_FORMAT, "the file is empty")
    head = data[:512]
    if is_dicom(head):
        return read_dicom(data, enough)
    for signature, read in _READERS.items():
        if re.match(signature, head, re.DOTALL):
            return read(bytes(data), enough)
    for signature, advice in _OTHER_FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            raise Refusal(Reason.UNSUPPORTED_FORMAT, f"the file is {advice}")
    raise Refusal(Reason.UNSUPPORTED_FORMAT, "the file is not DICOM, PNG or JPEG, nor TIFF, BMP, WebP or JPEG 2000")
