"""The result as a Secondary Capture, for viewers that show no structured report."""

import io
import textwrap

import numpy as np
from highdicom.sc import SCImage
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset

from lungate.results.film import PictureKind, Result
from lungate.results.wording import DISCLAIMER, figures, headline, sentence
from lungate_gateway.pacs.objects import RESEARCH, encode, evidence_for, series

_WIDTH, _MARGIN = 1024, 20
_AMBER, _WHITE, _GREY = "#ffc34d", "#ffffff", "#c8c8c8"


def make_capture(source: Dataset, result: Result) -> bytes:
    evidence = evidence_for(source)
    capture = SCImage(
        pixel_array=np.asarray(_page(result)),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=evidence.StudyInstanceUID,
        **series(9002, "overlay"),
    )
    capture.PatientOrientation = []  # it lies as the film was sent, which may be rotated
    capture.ImageType, capture.BodyPartExamined = ["DERIVED", "SECONDARY"], "CHEST"
    capture.ImageComments = RESEARCH
    if "BurnedInAnnotation" in source:  # it shows the whole film, so it can promise no more than the film does
        capture.BurnedInAnnotation = source.BurnedInAnnotation
    reference = Dataset()
    reference.ReferencedSOPClassUID = evidence.SOPClassUID
    reference.ReferencedSOPInstanceUID = evidence.SOPInstanceUID
    capture.SourceImageSequence = [reference]
    return encode(capture, source)


def _page(result: Result) -> Image.Image:
    """The overlay with its words beneath, where they hide no lung."""
    scores, overlay = result.scores, Image.open(io.BytesIO(result.pictures[PictureKind.OVERLAY]))
    assert scores
    paragraphs = [(RESEARCH, 24, _AMBER), (headline(scores), 34, _WHITE), (" ".join(figures(scores)), 20, _WHITE)]
    paragraphs += [(sentence(words), 20, _AMBER) for words in (*scores.doubts, *result.warnings)]
    paragraphs += [
        (" ".join(scores.limits), 20, _WHITE),
        (f"{DISCLAIMER} Lungate release {result.release}.", 20, _GREY),
    ]
    lines = [(line, size, colour) for text, size, colour in paragraphs for line in textwrap.wrap(text, 1900 // size)]
    page = Image.new("RGB", (_WIDTH, overlay.height + 2 * _MARGIN + sum(size + 9 for _, size, _ in lines)))
    page.paste(overlay, ((_WIDTH - overlay.width) // 2, 0))
    top = overlay.height + _MARGIN
    for line, size, colour in lines:
        ImageDraw.Draw(page).text((_MARGIN, top), line, colour, ImageFont.load_default(size))
        top += size + 9
    return page
