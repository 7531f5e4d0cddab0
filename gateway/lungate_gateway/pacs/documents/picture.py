"""The result as a Secondary Capture, for viewers that show no structured report."""

import io
import textwrap

import numpy as np
from highdicom.sc import SCImage
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset

from lungate.results.film import PictureKind
from lungate.results.wording import DISCLAIMER
from lungate_gateway.pacs.destinations import Kind
from lungate_gateway.pacs.documents.document import RESEARCH, Document
from lungate_gateway.pacs.documents.objects import encode, evidence_for, series

_WIDTH, _MARGIN, _LEADING = 1024, 20, 9
_AMBER, _WHITE, _GREY = "#ffc34d", "#ffffff", "#c8c8c8"


def make_picture(document: Document) -> bytes:
    evidence = evidence_for(document.source)
    picture = SCImage(
        pixel_array=np.asarray(_page(document)),
        photometric_interpretation="RGB",
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=evidence.StudyInstanceUID,
        **series(document, Kind.PICTURE),
    )
    picture.PatientOrientation = []  # it may lie as the film was sent, which may be rotated
    picture.ImageType, picture.BodyPartExamined = ["DERIVED", "SECONDARY"], "CHEST"
    picture.ImageComments = RESEARCH
    if "BurnedInAnnotation" in document.source:  # it shows the whole film, so it can promise no more than the film does
        picture.BurnedInAnnotation = document.source.BurnedInAnnotation
    reference = Dataset()
    reference.ReferencedSOPClassUID = evidence.SOPClassUID
    reference.ReferencedSOPInstanceUID = evidence.SOPInstanceUID
    picture.SourceImageSequence = [reference]
    return encode(picture, document)


def _page(document: Document) -> Image.Image:
    """The overlay with its words beneath, where they hide no lung. Without an overlay it has the words alone."""
    result = document.result
    overlay = Image.new("RGB", (0, 0))
    if result and PictureKind.OVERLAY in result.pictures:
        overlay = Image.open(io.BytesIO(result.pictures[PictureKind.OVERLAY]))
    paragraphs = [
        (RESEARCH, 24, _AMBER),
        (document.summary, 30, _WHITE),
        (" ".join(document.cautions()), 20, _AMBER),
        (" ".join(document.figures()), 20, _WHITE),
        (" ".join(document.remarks()), 20, _GREY),
        (f"{DISCLAIMER} Lungate release {result.release}." if result else DISCLAIMER, 20, _GREY),
    ]
    lines, top = [], overlay.height + _MARGIN
    for text, size, colour in (paragraph for paragraph in paragraphs if paragraph[0]):
        font = ImageFont.load_default(size)
        for line in textwrap.wrap(text, 1900 // size):
            lines.append(((_MARGIN, top), line, colour, font))
            top += size + _LEADING
        top += _LEADING
    page = Image.new("RGB", (_WIDTH, top + _LEADING))
    page.paste(overlay, ((_WIDTH - overlay.width) // 2, 0))
    for place, line, colour, font in lines:
        ImageDraw.Draw(page).text(place, line, colour, font)
    return page
