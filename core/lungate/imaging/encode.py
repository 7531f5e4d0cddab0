"""A pydicom Dataset or an array as a file, so that it takes the same way as any other film. Nothing is compressed."""

import io
from copy import deepcopy

import imagecodecs
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.filebase import DicomBytesIO
from pydicom.fileutil import reset_buffer_position
from pydicom.filewriter import write_dataset, write_file_meta_info

from lungate.arrays import Array
from lungate.imaging.dicom import uncompressed_syntax
from lungate.imaging.frame import Frame
from lungate.limits import check_pixels
from lungate.results.reasons import Reason, Refusal

# The groups that hold all that a reader looks at. Private tags may be large, or impossible to write.
_GROUPS = {0x0008, 0x0010, 0x0018, 0x0020, 0x0028, 0x0040, 0x7FE0}
_ITEM = b"\xfe\xff\x00\xe0"


def encode(film: object) -> bytes:
    if isinstance(film, Dataset):
        try:
            return _encode_dataset(film)
        except Exception as error:  # pydicom fails in every way, with messages that quote the tags
            raise Refusal(Reason.CORRUPT, "the Dataset has a tag that cannot be encoded") from error
    if isinstance(film, np.ndarray):
        return _encode_array(np.asarray(film))
    raise TypeError(f"a film is a path, bytes, a pydicom Dataset or a NumPy array, not {type(film).__name__}")


def _encode_dataset(film: Dataset) -> bytes:
    """From a copy, since writing changes a Dataset. The copy shares the pixels' bytes."""
    copy = Dataset()
    for tag in film.keys():  # noqa: SIM118 (iterating over a Dataset parses each value, which may fail)
        if tag.group not in _GROUPS:
            continue
        element = film.get_item(tag)
        if isinstance(element.value, io.BufferedIOBase):
            with reset_buffer_position(element.value):
                copy.add_new(tag, element.VR, element.value.read())
        else:
            copy[tag] = deepcopy(element)
    implicit, little_endian = film.original_encoding[:2]
    copy.set_original_encoding(implicit, little_endian, film.original_character_set)
    meta = FileMetaDataset()
    given_meta = getattr(film, "file_meta", None) or meta
    meta.MediaStorageSOPClassUID = given_meta.get("MediaStorageSOPClassUID")
    syntax = _transfer_syntax(copy, given_meta.get("TransferSyntaxUID"))
    meta.TransferSyntaxUID = syntax
    if "PixelData" in copy:
        copy["PixelData"].is_undefined_length = syntax not in uid.UncompressedTransferSyntaxes

    file = DicomBytesIO()
    file.write(bytes(128) + b"DICM")
    write_file_meta_info(file, meta, enforce_standard=False)
    file.is_implicit_VR = syntax == uid.ImplicitVRLittleEndian
    file.is_little_endian = syntax != uid.ExplicitVRBigEndian
    write_dataset(file, copy)
    return file.getvalue()


def _transfer_syntax(film: Dataset, stated: uid.UID | None) -> uid.UID:
    """By what Pixel Data holds. The stated syntax may be missing, or left over from pixels that were replaced."""
    pixels = film.get("PixelData") or b""
    if pixels[:4] != _ITEM:
        return stated if stated == uid.ExplicitVRBigEndian else uncompressed_syntax(film)
    if stated and stated not in uid.UncompressedTransferSyntaxes:
        return stated
    stream_start = 16 + int.from_bytes(pixels[4:8], "little")  # after the offset table
    # RLE starts with its number of segments. Every other codec is known by its stream, under any syntax's name.
    return uid.RLELossless if 1 <= pixels[stream_start] <= 15 else uid.JPEG2000


def _encode_array(pixels: Array) -> bytes:
    if pixels.dtype.kind not in "buif":
        raise TypeError(f"a film's pixels are real numbers, not {pixels.dtype}")
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    is_colour = pixels.ndim == 3 and pixels.shape[2] in (3, 4)
    if not pixels.size or not (pixels.ndim == 2 or is_colour):
        raise ValueError(f"a film has rows, columns and perhaps 1, 3 or 4 channels last, not the shape {pixels.shape}")
    check_pixels(*pixels.shape[:2])
    pixels = _as_a_file_holds_them(pixels)
    if is_colour and pixels.dtype.kind != "u":  # TIFF codecs take colour as unsigned numbers only
        frame = Frame.of(pixels)
        pixels = frame.without_padding().values
    photometric = "rgb" if pixels.ndim == 3 else "minisblack"
    return bytes(imagecodecs.tiff_encode(np.ascontiguousarray(pixels), photometric=photometric))


def _as_a_file_holds_them(pixels: Array) -> Array:
    """In the narrowest type that loses nothing, so that an 8-bit film is one whatever type it was loaded as."""
    if pixels.dtype == np.uint8 or pixels.dtype == np.uint16:
        return pixels
    low, high = pixels.min(), pixels.max()
    if low >= 0 and high <= 1:
        levels = pixels * np.float32(255)
        if _are_whole(levels):
            return np.rint(levels).astype(np.uint8)
    elif pixels.dtype.kind != "f" or _are_whole(pixels):
        for kind in (np.uint8, np.uint16, np.int16):
            if np.iinfo(kind).min <= float(low) and float(high) <= np.iinfo(kind).max:
                return (np.rint(pixels) if pixels.dtype.kind == "f" else pixels).astype(kind)
    return pixels.astype(np.float32, copy=False)


def _are_whole(values: Array) -> bool:
    sample = values[::16]  # it settles most films at a sixteenth of the cost
    return all(np.isfinite(part).all() and np.abs(part - np.rint(part)).max() < 1e-3 for part in (sample, values))
