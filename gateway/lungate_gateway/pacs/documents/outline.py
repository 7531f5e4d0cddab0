"""The opacity's outline as a presentation state, which a reader can switch on and off over the film itself."""

import cv2
import numpy as np
from highdicom import pr
from highdicom.color import CIELabColor
from pydicom import Dataset
from pydicom.valuerep import format_number_as_ds

from lungate.arrays import Array
from lungate.imaging.tags import code, numbers
from lungate.imaging.tone import lookup_table
from lungate.results.film import PictureKind, Result
from lungate.results.wording import legend
from lungate_gateway.pacs.destinations import Kind
from lungate_gateway.pacs.documents.document import RESEARCH, Document
from lungate_gateway.pacs.documents.objects import encode, evidence_for, series
from lungate_gateway.pacs.documents.observations import firm_extent

_ORANGE = CIELabColor(75, 24, 79)  # as in the overlay
_TOLERANCE = 1  # how far the outline may stray from the mask, in the mask's pixels


def has_outline(result: Result, header: Dataset) -> bool:
    """A presentation state of this class applies only to a grey image."""
    extent = firm_extent(result.scores)
    return bool(extent and extent.total) and code(header, "PhotometricInterpretation").startswith("MONOCHROME")


def make_outline(document: Document, header: Dataset) -> bytes:
    """It is drawn in the film's own pixels, and names no side, so it is right however the film lies."""
    assert document.result and document.result.scores
    film = evidence_for(document.source)
    film.Rows, film.Columns, film.SamplesPerPixel = header.Rows, header.Columns, 1
    layer = pr.GraphicLayer("LUNGATE_OPACITY", 1, "Lung opacity", _ORANGE)
    contours = _contours(document.result.pictures[PictureKind.OPACITY_MASK], film.Rows, film.Columns)
    caption = f"Lungate: {legend(document.result.scores)}. {RESEARCH}"
    annotation = pr.GraphicAnnotation(
        [film],
        layer,
        graphic_objects=[pr.GraphicObject("POLYLINE", points, "PIXEL") for points in contours],
        text_objects=[pr.TextObject(caption, "DISPLAY", bounding_box=(0.02, 0.94, 0.98, 0.99))],
    )
    state = pr.GrayscaleSoftcopyPresentationState(
        [film],
        device_serial_number="Lungate",
        content_label="LUNGATE_OPACITY",
        content_description="Outline of lung opacity (research)",
        graphic_annotations=[annotation],
        graphic_layers=[layer],
        **series(document, Kind.OUTLINE),
    )
    state.BodyPartExamined = "CHEST"
    _keep_the_look(state, header)
    return encode(state, document)


def _contours(png: bytes, rows: int, columns: int) -> list[Array]:
    """Closed lines of x and y, where the film's top left corner is 0, 0."""
    mask = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert mask is not None
    scale = np.array([columns / mask.shape[1], rows / mask.shape[0]])
    found, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    corners = [cv2.approxPolyDP(contour, _TOLERANCE, closed=True)[:, 0] for contour in found]
    return [(np.vstack([points, points[:1]]) + 0.5) * scale for points in corners]


def _keep_the_look(state: Dataset, header: Dataset) -> None:
    """A viewer takes the grey scale from a presentation state alone, so it must repeat the film's.

    highdicom would copy some of these tags, but it refuses faulty ones and leaves MONOCHROME1 a negative.
    """
    state.PresentationLUTShape = "INVERSE" if code(header, "PhotometricInterpretation") == "MONOCHROME1" else "IDENTITY"
    slope, intercept = numbers(header, "RescaleSlope"), numbers(header, "RescaleIntercept")
    if table := _first_table(header, "ModalityLUTSequence"):
        table.ModalityLUTType = "US"
        state.ModalityLUTSequence = [table]
    elif slope and slope[0] and intercept:
        state.RescaleSlope, state.RescaleIntercept = format_number_as_ds(slope[0]), format_number_as_ds(intercept[0])
        state.RescaleType = "US"

    voi = Dataset()
    middle, width = numbers(header, "WindowCenter"), numbers(header, "WindowWidth")
    if table := _first_table(header, "VOILUTSequence"):
        voi.VOILUTSequence = [table]
    elif middle and width and width[0] >= 1:
        voi.WindowCenter, voi.WindowWidth = format_number_as_ds(middle[0]), format_number_as_ds(width[0])
        if function := {"SIGMOID": "SIGMOID", "LINEAREXACT": "LINEAR_EXACT"}.get(code(header, "VOILUTFunction")):
            voi.VOILUTFunction = function
    if voi:
        state.SoftcopyVOILUTSequence = [voi]


def _first_table(header: Dataset, keyword: str) -> Dataset | None:
    """A copy of the sequence's first lookup table, if that is whole."""
    if not (found := lookup_table(header, keyword)):
        return None
    first, bits, entries = found
    if keyword == "VOILUTSequence":  # a film's may have 12 bits, say, which a presentation state's may not
        entries, bits = np.rint(entries * (2**16 - 1) / max(2**bits - 1, entries.max())), 16
    table = Dataset()
    table.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries) % 2**16, first, bits])
    table.add_new("LUTData", "OW", entries.astype("<u2").tobytes())
    return table
