"""A DICOM file's Pixel Data, as numbers."""

import re
from itertools import islice

import imagecodecs
import numpy as np
from pydicom import DataElement, Dataset, uid
from pydicom.encaps import generate_fragments
from pydicom.pixels import get_decoder

from lungate.arrays import Array
from lungate.imaging import jpeg, jpeg2000
from lungate.imaging.frame import Decoded
from lungate.imaging.memory import make_room
from lungate.imaging.tags import code, value
from lungate.limits import check_pixels
from lungate.results.reasons import Reason, Refusal, cut_short

PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
JPEG_XL_SYNTAXES = [uid.UID(f"1.2.840.10008.1.2.4.{number}") for number in (110, 111, 112)]  # pydicom 3.0 lacks them
SYNTAXES = [
    *uid.UncompressedTransferSyntaxes,
    uid.RLELossless,
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
    *JPEG_XL_SYNTAXES,
]
_JPEG_XL_STARTS = (b"\xff\x0a", b"\0\0\0\x0cJXL ")


def decode_pixel_data(dataset: Dataset, enough: int) -> tuple[Decoded, bool]:
    """The first frame, and whether its channels are YBR_FULL, which the JPEG codecs convert and the others do not."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in SYNTAXES:
        words = f"the transfer syntax is not supported ({_name(syntax)}): send the film uncompressed"
        raise Refusal(Reason.UNSUPPORTED_FORMAT, words)
    keyword = next(keyword for keyword in PIXEL_KEYWORDS if keyword in dataset)
    _complete_header(dataset, keyword)
    is_ybr = dataset.SamplesPerPixel == 3 and code(dataset, "PhotometricInterpretation").startswith("YBRFULL")
    if syntax in uid.UncompressedTransferSyntaxes:
        decoded = _decode_native(dataset, keyword)
        del dataset[keyword]  # so that its memory is freed with the last view of it
    else:
        # There is one frame, so the offset table is not needed. It is often wrong.
        stream = b"".join(islice(generate_fragments(dataset.PixelData), 1, None))
        del dataset.PixelData
        if syntax == uid.RLELossless:
            decoded = _decode_rle(dataset, stream)
        else:
            decoded, is_ybr = _decode_stream(dataset, stream, enough), False
    return decoded, is_ybr


def _name(syntax: object) -> str:
    if isinstance(syntax, uid.UID) and (syntax.keyword or re.fullmatch(r"[0-9.]{1,64}", syntax)):
        return syntax.name
    return "an unknown one"


def _complete_header(dataset: Dataset, keyword: str) -> None:
    """Give the optional tags their defaults, as pydicom needs them."""
    defaults = {"SamplesPerPixel": 1, "PixelRepresentation": 0, "BitsStored": dataset.BitsAllocated}
    for name, default in defaults.items():
        if dataset.get(name) is None:
            setattr(dataset, name, default)
    if dataset.SamplesPerPixel > 1 and dataset.get("PlanarConfiguration") is None:
        dataset.PlanarConfiguration = 0
    dataset.pop("NumberOfFrames", None)
    if keyword == "PixelData" and not 0 < dataset.BitsStored <= dataset.BitsAllocated <= 32:
        raise Refusal(Reason.CORRUPT, "Bits Stored and Bits Allocated are impossible")


def _decode_native(dataset: Dataset, keyword: str) -> Decoded:
    rows, columns, bits = dataset.Rows, dataset.Columns, dataset.BitsAllocated
    if bits not in (1, 8, 16, 32, 64):
        raise Refusal(Reason.UNSUPPORTED_FORMAT, f"pixels packed into {bits} bits are not supported: send 16 bits")
    samples = dataset.SamplesPerPixel
    bytes_each = (samples + 1) * bits / 8
    if code(dataset, "PhotometricInterpretation") == "YBRFULL422":
        samples, bytes_each = 2, 6 * bits / 8
    elif code(dataset, "PhotometricInterpretation") == "PALETTECOLOR":  # it may widen to 16 bits
        bytes_each = bits / 8 + 4
    elif bits >= 32 or (bits == 8 and dataset.PixelRepresentation == 1):  # these are shrunk as a copy in float32
        bytes_each = samples * bits / 8 + 5
    make_room(rows, columns, bytes_each=bytes_each)
    pixels, needed = dataset[keyword].value or b"", -(-rows * columns * samples * bits // 8)
    if len(pixels) < needed:
        raise cut_short()
    if len(pixels) > needed + 1:
        if bits >= 8:
            _check_surplus(np.frombuffer(pixels, f"u{bits // 8}", len(pixels) * 8 // bits), rows, columns * samples)
        dataset[keyword] = DataElement(keyword, dataset[keyword].VR, pixels[:needed], already_converted=True)
    decoder = get_decoder(dataset.file_meta.TransferSyntaxUID)
    values, _ = decoder.as_array(dataset, index=0, raw=True, view_only=True, correct_unused_bits=False)  # type: ignore[arg-type]
    return Decoded(values.astype(values.dtype.newbyteorder("="), copy=False), exact=True)


def _check_surplus(words: Array, rows: int, width: int) -> None:
    """Spare bytes after the image are harmless. More of the image means that it would be read sheared, or in part."""
    surplus = words[rows * width :]
    if len(surplus) < min(rows, width) or surplus.min() == surplus.max():
        return
    if len(surplus) % (rows * width) == 0:
        raise Refusal(Reason.MANY_FRAMES, f"the file holds {len(words) // (rows * width)} frames, not one film")
    middle = words[rows // 2 * width :][: 32 * width].astype(np.float32)

    def roughness(row_length: int) -> float:
        return float(np.abs(middle[row_length:] - middle[:-row_length]).mean())

    if len(surplus) > 0.05 * rows * width or roughness(len(words) // rows) < roughness(width):
        raise Refusal(Reason.CORRUPT, "there is more pixel data than Rows and Columns account for")


def _decode_rle(dataset: Dataset, stream: bytes) -> Decoded:
    shape, samples = (dataset.Rows, dataset.Columns), dataset.SamplesPerPixel
    kind = np.dtype(f"u{dataset.BitsAllocated // 8}")
    make_room(*shape, bytes_each=(samples + 1) * kind.itemsize)
    needed = shape[0] * shape[1] * samples * kind.itemsize
    planes = imagecodecs.dicomrle_decode(stream, kind, out=bytearray(needed))
    if len(planes) < needed:
        raise cut_short()
    values = np.frombuffer(planes, kind).reshape(samples, *shape)
    return Decoded(values[0] if samples == 1 else values.transpose(1, 2, 0), exact=True)


def _decode_stream(dataset: Dataset, stream: bytes, enough: int) -> Decoded:
    """Go by the stream's own markers, since files often name a neighbouring transfer syntax."""
    if stream.startswith(_JPEG_XL_STARTS):
        return _decode_jpeg_xl(dataset, stream)
    start = stream.find(jpeg2000.START, 0, 4096)
    if start >= 0 and not stream.startswith(b"\xff\xd8"):
        stream = stream[start:]  # DICOM's own tags replace those of a JP2 wrapper
        codestream = jpeg2000.read_header(stream)
        _check_shape(dataset, codestream.shape)
        return jpeg2000.decode(stream, codestream, dataset.BitsStored, dataset.PixelRepresentation == 1, enough)
    header = jpeg.read_header(stream)
    _check_shape(dataset, header.shape)
    return jpeg.decode(stream, header, rgb=code(dataset, "PhotometricInterpretation") == "RGB")


def _decode_jpeg_xl(dataset: Dataset, stream: bytes) -> Decoded:
    rows, columns, samples = dataset.Rows, dataset.Columns, dataset.SamplesPerPixel
    size = 1 if dataset.BitsAllocated <= 8 else 2
    make_room(rows, columns, bytes_each=samples * (4 + size) + 2)
    # The codec refuses an image that does not fit this, before it decodes any.
    room = bytearray(rows * columns * samples * size)
    values = imagecodecs.jpegxl_decode(stream, index=0, keeporientation=True, numthreads=1, out=room)  # type: ignore[arg-type]
    _check_shape(dataset, values.shape[:2])
    return Decoded(values, exact=True)  # the codec clamps, so even a lossy image never overshoots


def _check_shape(dataset: Dataset, shape: tuple[int, ...]) -> None:
    check_pixels(*shape)
    if shape != (dataset.Rows, dataset.Columns):
        raise Refusal(Reason.CORRUPT, "the compressed picture's size disagrees with Rows and Columns")


def stored_values(dataset: Dataset, decoded: Decoded) -> Array:
    """The values by Bits Stored and Pixel Representation, whatever the container or the codec says."""
    values, bits, signed = decoded.values, dataset.BitsStored, dataset.PixelRepresentation == 1
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    same_sign = signed == (values.dtype.kind == "i")
    if same_sign and values.max() <= high and (not signed or values.min() >= low):
        return values
    is_compressed = dataset.file_meta.TransferSyntaxUID not in uid.UncompressedTransferSyntaxes
    if same_sign and is_compressed and _uses_more_bits(values, bits, high):
        return values
    if not values.flags.writeable:
        values = values.copy()
    if not decoded.exact and (same_sign or values.itemsize > 2):  # a reduced image's values are plain numbers
        return np.clip(values, low, high, out=values)
    word, high_bit = 8 * values.itemsize, value(dataset, "HighBit") or 0
    spare = max(0, word - bits)
    # Old devices keep the stored bits at the top of each word.
    values <<= word - 1 - high_bit if bits <= high_bit < word else spare
    values = values.view(f"{'i' if signed else 'u'}{values.itemsize}")
    values >>= spare
    return values


def _uses_more_bits(values: Array, bits: int, high: int) -> bool:
    """Whether a codec was given more bits of image than Bits Stored says.

    Dropping true spare bits makes an image smoother. Dropping bits of the image makes it wrap from white to black.
    """
    rows = values[:: max(1, len(values) // 64)].astype(np.int64)
    if np.abs(rows).max() < 1.5 * high:  # no more than a lossy codec's overshoot
        return False
    lowest = high + 1 - 2**bits
    steps, steps_if_dropped = np.abs(np.diff(rows)), np.abs(np.diff((rows - lowest) % 2**bits))
    wraps, jumps = np.mean(steps < steps_if_dropped), np.mean(steps > steps_if_dropped)
    return bool(wraps > max(jumps, 0.002))
