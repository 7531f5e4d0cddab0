"""A rejection note, by which a PACS that follows IHE's Imaging Object Change Management hides earlier objects."""

from collections.abc import Sequence

from highdicom import ko
from pydicom.sr.codedict import codes

from lungate_gateway.header import text
from lungate_gateway.pacs.destinations import Kind
from lungate_gateway.pacs.documents.document import Document
from lungate_gateway.pacs.documents.objects import encode, reference_to, series


def make_rejection(document: Document, objects: Sequence[tuple[str, Kind]]) -> bytes:
    """`objects` are of this study's earlier results, each by its report's UID and its own kind."""
    study_uid = text(document.source, "StudyInstanceUID")
    rejected = [reference_to(study_uid, report_uid, kind) for report_uid, kind in objects]
    for reference, (_, kind) in zip(rejected, objects, strict=True):
        if kind is Kind.PICTURE:  # by these highdicom knows an image
            reference.Rows = reference.Columns = None
    title = (
        codes.CID7010.RejectedForQualityReasons if document.answer else codes.CID7010.RejectedForPatientSafetyReasons
    )
    note = ko.KeyObjectSelectionDocument(
        rejected, ko.KeyObjectSelection(title, rejected), **series(document, Kind.REJECTION)
    )
    note.SeriesDescription = "Rejection of an earlier Lungate result"
    return encode(note, document)
