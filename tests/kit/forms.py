"""One film, written in each of the ways that hospitals write it. Films are 12-bit, with air dark."""

import functools
import io
from datetime import date

import cv2
import imagecodecs
import numpy as np
import pydicom
from PIL import Image
from pydicom import Dataset, uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

ENCODERS = {
    uid.JPEGBaseline8Bit: lambda pixels: imagecodecs.jpeg8_encode(pixels, 95),
    uid.JPEGExtended12Bit: lambda pixels: imagecodecs.jpeg8_encode(pixels, 95, bitspersample=12),
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=1, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLSNearLossless: lambda pixels: imagecodecs.jpegls_encode(pixels, level=2),
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(
        pixels, codecformat="j2k", bitspersample=12, reversible=True
    ),
    uid.JPEG2000: lambda pixels: imagecodecs.jpeg2k_encode(
        pixels, 60, codecformat="j2k", bitspersample=12, reversible=False
    ),
    uid.HTJ2KLossless: lambda pixels: imagecodecs.htj2k_encode(pixels, reversible=True),
}


@functools.cache
def sample(shape=(700, 660)):
    """pydicom's real chest film."""
    stored = pydicom.dcmread(get_testdata_file("RG1_UNCR.dcm", download=False)).pixel_array
    return enlarge(-stored.astype(np.float32), shape, noise=0)


def enlarge(pixels, shape, *, noise=12, seed=0):
    """With a detector's noise, without which a codec would have nothing to do."""
    how = cv2.INTER_AREA if shape[0] < len(pixels) else cv2.INTER_CUBIC
    large = cv2.resize(
        cv2.normalize(pixels.astype(np.float32), None, 60, 4035, cv2.NORM_MINMAX), shape[::-1], interpolation=how
    )
    large += noise * np.random.default_rng(seed).standard_normal(shape, np.float32)
    return np.rint(large.clip(0, 4095)).astype(np.uint16)


def dataset(pixels, syntax=uid.ExplicitVRLittleEndian, **tags):
    """A tag given as None is left out."""
    bits = 8 * pixels.itemsize
    stored = tags.get("BitsStored") or min(bits, 12)
    usual = {
        "SOPClassUID": uid.ComputedRadiographyImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "StudyDate": f"{date.today():%Y%m%d}",
        "Modality": "CR",
        "PatientID": "P1",
        "PatientName": "Test^Patient",
        "Rows": pixels.shape[0],
        "Columns": pixels.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": bits,
        "BitsStored": stored,
        "HighBit": stored - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
    }
    film = Dataset()
    film.update({keyword: value for keyword, value in (usual | tags).items() if value is not None})
    film.file_meta = pydicom.FileMetaDataset()
    film.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax == uid.RLELossless else syntax
    if syntax in ENCODERS:
        film.add_new("PixelData", "OB", encapsulate([bytes(ENCODERS[syntax](pixels))]))
    else:
        ordered = pixels.byteswap() if syntax == uid.ExplicitVRBigEndian else pixels
        film.add_new("PixelData", "OW" if bits > 8 else "OB", ordered.tobytes())
    if syntax == uid.RLELossless:
        film.compress(syntax, encoding_plugin="pydicom")
    return film


def save(film):
    pydicom.dcmwrite(buffer := io.BytesIO(), film, enforce_file_format=True)
    return buffer.getvalue()


def dicom(pixels, syntax=uid.ExplicitVRLittleEndian, **tags):
    return save(dataset(pixels, syntax, **tags))


def eight_bit(film):
    return np.rint(film * (255 / 4095)).astype(np.uint8)


def pillow(pixels, kind, mode=None, **options):
    Image.fromarray(pixels).convert(mode).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def png(pixels):
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=1))


def bordered(film, value):
    rows, columns = film.shape
    return np.pad(film, ((rows // 9, rows // 5), (columns // 4, columns // 7)), constant_values=value)


def _bare(film):
    plain = dataset(film)
    del plain.file_meta
    pydicom.dcmwrite(buffer := io.BytesIO(), plain, implicit_vr=True, little_endian=True)
    return buffer.getvalue()


def _table(film):
    """Stored through a curve that the VOI table undoes. The window beside it must not be applied as well."""
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [16384, 0, 12])
    item.add_new("LUTData", "OW", np.rint(4095 * (np.arange(16384) / 16383) ** 2).astype("<u2").tobytes())
    stored = np.rint(16383 * np.sqrt(film / 4095)).astype(np.uint16)
    return dicom(stored, BitsStored=14, VOILUTSequence=[item], WindowCenter=9000, WindowWidth=12000)


def _sigmoid(film):
    brightness = 0.03 + 0.94 * film / 4095
    stored = np.rint(32768 + 5000 * np.log(brightness / (1 - brightness))).astype(np.uint16)
    return dicom(stored, BitsStored=16, WindowCenter=32768, WindowWidth=20000, VOILUTFunction="SIGMOID")


def padded(pixels):
    result = dataset(pixels, BitsStored=16)
    result.add_new("PixelPaddingValue", "US", 65535)
    return save(result)


def _signed(film):
    return film.astype(np.int16) - 2048


def _exif(film):
    exif = Image.Exif()
    exif[0x0112] = 6
    return pillow(np.rot90(eight_bit(film)), "JPEG", quality=98, exif=exif)


def _shrunk(film, factor):
    return png(cv2.resize(film, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA))


def _in(syntax):
    return lambda film: dicom(film, syntax)


def tiff(pixels, **options):
    return bytes(imagecodecs.tiff_encode(np.ascontiguousarray(pixels), **options))


def jpeg_xl(pixels, **tags):
    """pydicom 3.0 writes no syntax that it does not know, so this one takes the place of another as long."""
    film = dataset(pixels, uid.HTJ2KLossless, **tags)
    film.PixelData = encapsulate([bytes(imagecodecs.jpegxl_encode(pixels, lossless=True, effort=1))])
    return save(film).replace(uid.HTJ2KLossless.encode(), b"1.2.840.10008.1.2.4.110")


def _floats(film):
    result = dataset(film, BitsAllocated=32, BitsStored=None, HighBit=None, PixelRepresentation=None)
    del result.PixelData
    result.FloatPixelData = (film / 1000).astype("<f4").tobytes()
    return save(result)


def _shuttered(film):
    """In a border of bright noise."""
    pixels = np.random.default_rng(0).integers(3000, 4096, np.add(film.shape, (90, 70)), np.uint16)
    pixels[30:-60, 50:-20] = film
    edges = {
        "UpperHorizontal": 31,
        "LeftVertical": 51,
        "LowerHorizontal": 30 + len(film),
        "RightVertical": 50 + film.shape[1],
    }
    return dicom(pixels, ShutterShape="RECTANGULAR", **{f"Shutter{name}Edge": at for name, at in edges.items()})


_WHOLE = {"WindowCenter": 2048, "WindowWidth": 4096}
_NEGATIVE = {"PhotometricInterpretation": "MONOCHROME1"}

LOSSLESS = {
    "MONOCHROME1": lambda film: dicom(4095 - film, **_NEGATIVE, **_WHOLE),
    "MONOCHROME1, INVERSE": lambda film: dicom(4095 - film, **_NEGATIVE, PresentationLUTShape="INVERSE"),
    "MONOCHROME1, wrong shape": lambda film: dicom(4095 - film, **_NEGATIVE, PresentationLUTShape="IDENTITY"),
    "several windows": lambda film: dicom(film, WindowCenter=[2048, 500], WindowWidth=[4096, 300]),
    "VOI table and window": _table,
    "SIGMOID": _sigmoid,
    "LINEAR_EXACT": lambda film: dicom(film, **_WHOLE, VOILUTFunction="LINEAR_EXACT"),
    "saturating window": lambda film: dicom(film, WindowCenter=128, WindowWidth=256),
    "rescaled": lambda film: dicom(film, RescaleSlope=2, RescaleIntercept=-1000, WindowCenter=3096, WindowWidth=8192),
    "no optional tags": lambda film: dicom(
        film, Modality=None, PatientID=None, PatientName=None, StudyDate=None, HighBit=None
    ),
    "signed": lambda film: dicom(_signed(film)),
    "signed, not extended": lambda film: dicom(_signed(film) & 0x0FFF),
    "spare high bits": lambda film: dicom(film | (np.indices(film.shape).sum(0) << 12).astype(np.uint16)),
    "JPEG 2000, signed": lambda film: dicom(_signed(film), uid.JPEG2000Lossless),
    "JPEG 2000, wrong sign": lambda film: dicom(
        _signed(film).view(np.uint16) & 0x0FFF, uid.JPEG2000Lossless, PixelRepresentation=1
    ),
    "padding": lambda film: padded(bordered(film, 65535)),
    "black border": lambda film: dicom(bordered(film, 0)),
    "white border": lambda film: dicom(bordered(film, 4095)),
    "JPEG Lossless": _in(uid.JPEGLosslessSV1),
    "JPEG-LS": _in(uid.JPEGLSLossless),
    "JPEG 2000": _in(uid.JPEG2000Lossless),
    "HTJ2K": _in(uid.HTJ2KLossless),
    "JPEG XL": jpeg_xl,
    "JPEG 2000, more bits than stated": lambda film: dicom(film, uid.JPEG2000Lossless, BitsStored=10),
    "float pixels": _floats,
    "shutter": _shuttered,
    "RLE": _in(uid.RLELossless),
    "deflate": _in(uid.DeflatedExplicitVRLittleEndian),
    "big endian": _in(uid.ExplicitVRBigEndian),
    "no preamble": _bare,
    "misspelt character set": lambda film: dicom(
        film, SpecificCharacterSet="ISO_IR 192", PatientName="山田^太郎"
    ).replace(b"ISO_IR 192", b"ISO-IR-I92"),
    "PNG, 16 bits": lambda film: png(film << 4),
    "PNG, 12 of 16 bits": png,
    "PNG, 10 of 16 bits": lambda film: png(film >> 2),
    "PNG, 16-bit RGB": lambda film: png(np.dstack([film] * 3)),
    "PNG, 8 bits": lambda film: png(eight_bit(film)),
    "PNG, palette": lambda film: pillow(eight_bit(film), "PNG", "P", compress_level=1),
    "PNG, alpha": lambda film: pillow(eight_bit(film), "PNG", "LA", compress_level=1),
    "PNG, RGBA": lambda film: pillow(eight_bit(film), "PNG", "RGBA", compress_level=1),
    "TIFF, 16 bits": lambda film: tiff(film, compression="lzw"),
    "TIFF, 16-bit RGB in planes": lambda film: tiff(np.stack([film] * 3), photometric="rgb", planarconfig="separate"),
    "TIFF, white is zero": lambda film: tiff(4095 - film, photometric="miniswhite"),
    "TIFF, float tiles": lambda film: tiff(film.astype(np.float32), tile=(128, 128)),
    "TIFF, palette": lambda film: pillow(eight_bit(film), "TIFF", "P"),
    "BMP": lambda film: pillow(eight_bit(film), "BMP", "RGB"),
    "WebP": lambda film: pillow(eight_bit(film), "WEBP", lossless=True, method=0, quality=0),
    "JPEG 2000 file": lambda film: bytes(imagecodecs.jpeg2k_encode(film, codecformat="jp2", reversible=True)),
}
LOSSY = {
    "JPEG baseline": lambda film: dicom(eight_bit(film), uid.JPEGBaseline8Bit),
    "JPEG, 12 bits": _in(uid.JPEGExtended12Bit),
    "JPEG-LS, near lossless": _in(uid.JPEGLSNearLossless),
    "JPEG 2000, lossy": _in(uid.JPEG2000),
    "JPEG, CMYK": lambda film: pillow(eight_bit(film), "JPEG", "CMYK", quality=95),
    "JPEG, EXIF rotation": _exif,
    "JPEG, quality 75": lambda film: pillow(eight_bit(film), "JPEG", "RGB", quality=75),
    "JPEG in a border": lambda film: pillow(bordered(eight_bit(film), 255), "JPEG", quality=90),
    "JPEG 2000 in a border": lambda film: dicom(bordered(film, 4095), uid.JPEG2000Lossless),
    "JPEG, progressive": lambda film: pillow(eight_bit(film), "JPEG", "RGB", quality=90, progressive=True),
    "half size": lambda film: _shrunk(film, 2),
    "quarter size": lambda film: _shrunk(film, 4),
}
