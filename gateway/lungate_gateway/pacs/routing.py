"""Which objects and messages a result calls for, and for which destinations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache

from pydicom import Dataset

from lungate.results.film import PictureKind
from lungate_gateway.pacs.destinations import Destination, Kind
from lungate_gateway.pacs.documents.document import Document
from lungate_gateway.pacs.documents.message import make_message
from lungate_gateway.pacs.documents.outline import has_outline, make_outline
from lungate_gateway.pacs.documents.picture import make_picture
from lungate_gateway.pacs.documents.rejection import make_rejection
from lungate_gateway.pacs.documents.report import make_report
from lungate_gateway.pacs.documents.source import source_from, source_of
from lungate_gateway.pacs.keys import Key
from lungate_gateway.pacs.queue.outbox import Outgoing
from lungate_gateway.pacs.queue.schema import DeliveryState
from lungate_gateway.pacs.queue.studies import Record

Route = tuple[Destination, Kind]

_PICTURES = {Kind.PICTURE: PictureKind.OVERLAY, Kind.OUTLINE: PictureKind.OPACITY_MASK}


class Router:
    """`header` is always that of the record's film. A result that is amended or withdrawn has none."""

    def __init__(self, destinations: Sequence[Destination], key: Key) -> None:
        self.destinations, self._key = destinations, key

    @property
    def pictures(self) -> list[PictureKind]:
        """What to ask the gateway for."""
        return [picture for kind, picture in _PICTURES.items() if any(kind in each.kinds for each in self.destinations)]

    def routes(self, record: Record, header: Dataset | None) -> list[Route]:
        """Where the objects of this result belong."""
        result = record.answer.result if record.answer else None
        routes = []
        for destination in self.destinations:
            applies = {
                Kind.REPORT: True,
                Kind.MESSAGE: True,
                # Words alone make a poor picture, but for some destinations they are all that can tell of a result.
                Kind.PICTURE: bool(result and result.scores and header) or Kind.REPORT not in destination.kinds,
                Kind.OUTLINE: bool(result and header and has_outline(result, header)),
            }
            routes += [(destination, kind) for kind in destination.kinds if applies.get(kind)]
        return routes

    def make(
        self, record: Record, header: Dataset | None, routes: Sequence[Route], earlier: Sequence[Record]
    ) -> list[Outgoing]:
        """`earlier` are the study's results before this one."""
        document = self._document(record, header)

        @cache
        def data(kind: Kind) -> bytes:
            if kind is Kind.MESSAGE:
                told = _last_told(earlier)
                return make_message(document, corrects=told is not None and told.accession == record.accession)
            if kind is Kind.OUTLINE:
                assert header
                return make_outline(document, header)
            return make_report(document) if kind is Kind.REPORT else make_picture(document)

        return [Outgoing(destination.name, kind, data(kind)) for destination, kind in routes]

    def take_back(self, record: Record, header: Dataset | None, earlier: Sequence[Record]) -> Iterator[Outgoing]:
        """What a new result makes wrong of the study's earlier ones."""
        for destination in self.destinations:
            if Kind.REJECTION in destination.kinds and (objects := _outdated_objects(record, earlier, destination)):
                note = make_rejection(self._document(record, header), objects)
                yield Outgoing(destination.name, Kind.REJECTION, note)
            told = _last_told(earlier)
            if Kind.RETRACTION in destination.kinds and told and told.answer and told.accession != record.accession:
                withdrawal = self._document(replace(record, answer=None, filing=told.filing), None)
                yield Outgoing(destination.name, Kind.RETRACTION, make_message(withdrawal, corrects=True))

    def _document(self, record: Record, header: Dataset | None) -> Document:
        source = source_of(header) if header else source_from(self._key.decrypt(record.filing))
        made = datetime.fromtimestamp(record.made)
        return Document(record.uid, made, source, record.answer, record.predecessors, record.previous_taken)


def _last_told(earlier: Sequence[Record]) -> Record | None:
    """The last result that the worklist may have. A message may have arrived though no acknowledgement has."""
    return next((record for record in reversed(earlier) if record.states_of(Kind.MESSAGE)), None)


def _outdated_objects(record: Record, earlier: Sequence[Record], destination: Destination) -> list[tuple[str, Kind]]:
    """A corrected report stays, as its successor's predecessor. A withdrawn one does not."""
    objects: list[tuple[str, Kind]] = []
    for each in earlier:
        # Each result's pictures were rejected by the next, and each withdrawal took all that came before it.
        objects = [(uid, kind) for uid, kind in objects if kind is Kind.REPORT and each.answer]
        for kind in (Kind.REPORT, Kind.PICTURE, Kind.OUTLINE):
            stays = kind is Kind.REPORT and record.answer is not None
            if DeliveryState.DELIVERED in each.states_of(kind, destination.name) and not stays:
                objects.append((each.uid, kind))
    return objects
