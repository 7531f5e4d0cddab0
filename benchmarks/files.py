"""The files that are timed: real films enlarged to full size, with noise added."""

import click
from pydicom import uid
from tests.kit import forms

from lungate.commands.options import EXISTING
from lungate.imaging.decode import decode
from lungate.imaging.sources import films_in

FULL, SMALL = (3000, 2500), (512, 512)
DICOM_KINDS = {
    "Uncompressed": uid.ExplicitVRLittleEndian,
    "JPEG Lossless": uid.JPEGLosslessSV1,
    "JPEG-LS": uid.JPEGLSLossless,
    "JPEG 2000": uid.JPEG2000Lossless,
}
KINDS = {
    name: (FULL, lambda film, syntax=syntax: forms.dicom(film, syntax)) for name, syntax in DICOM_KINDS.items()
} | {
    "JPEG file": (FULL, lambda film: forms.pillow(forms.eight_bit(film), "JPEG", quality=90)),
    "PNG file": (FULL, lambda film: forms.png(film << 4)),
    "512 px DICOM": (SMALL, forms.dicom),
    "512 px JPEG": (SMALL, lambda film: forms.pillow(forms.eight_bit(film), "JPEG", quality=90)),
}

films_option = click.option("--films", type=EXISTING, help="A folder of chest films. [default: pydicom's sample]")


def make(kind, folder=None, count=4):
    shape, write = KINDS[kind]
    sources = (
        [decode(file.read_bytes(), preview=True).preview for file in list(films_in(folder))[:count]]
        if folder
        else [forms.sample(shape)]
    )
    return [write(forms.enlarge(sources[seed % len(sources)], shape, seed=seed)) for seed in range(count)]
