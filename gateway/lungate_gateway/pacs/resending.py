"""A study that comes again: a PACS may be echoing it, or someone may want its result once more."""

import time
from collections.abc import Sequence
from dataclasses import replace

from pydicom import Dataset

from lungate_gateway.header import is_older, read_header
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.destinations import Kind
from lungate_gateway.pacs.documents.uids import SOP_CLASSES, instance_uid, is_ours
from lungate_gateway.pacs.drops import DropLog
from lungate_gateway.pacs.queue.schema import DeliveryState, FilmState
from lungate_gateway.pacs.queue.studies import Record, Step, Studies, Study
from lungate_gateway.pacs.routing import Route, Router
from lungate_gateway.pacs.screening import Gateway

# A PACS may answer each result by forwarding its study, and the two must not go on answering each other.
_QUIET_SECONDS = 3600  # after sending a result again, before doing so once more


class Resender:
    def __init__(
        self, settings: BridgeSettings, studies: Studies, gateway: Gateway, router: Router, drops: DropLog
    ) -> None:
        self._settings = settings
        self._studies = studies
        self._gateway = gateway
        self._router = router
        self._drops = drops

    def needs_screening(self, study: Study) -> bool:
        """Whether the study has come again, and no destination has a result for it."""
        if not (self._router.destinations and study.films_in(FilmState.RESENT)):
            return False
        if standing := study.standing:
            return not standing.is_sent and study.films[standing.film_id].state is FilmState.RESENT
        return bool(study.records) or not self._own_objects(study)  # those would be of an earlier format's result

    def resend(self, study: Study) -> Step:
        """It is done with every film that has come again, whether or not there is anything to send."""
        done, record = Step({film.id: "" for film in study.films_in(FilmState.RESENT)}), study.standing
        if not (record and record.answer and record.film_id in done.notes):
            return done
        film = study.films[record.film_id]
        header = read_header(self._studies.file(film))
        routes = self.without_stale_messages(self._missing(study, record, header), header)
        drawn = (Kind.PICTURE, Kind.OUTLINE) if record.answer.result.scores else ()
        if any(kind in drawn for _, kind in routes):
            pictures = self._gateway.pictures_for(record, film, self._router.pictures)
            answer = replace(record.answer, result=replace(record.answer.result, pictures=pictures))
            record = replace(record, answer=answer)
            routes = [(to, kind) for to, kind in routes if pictures or kind not in drawn]
        if not routes:
            return done
        outgoing = self._router.make(record, header, routes, study.records[:-1])
        return Step(done.notes, replace(record, resent=time.time()), outgoing)

    def without_stale_messages(self, routes: Sequence[Route], header: Dataset) -> list[Route]:
        """A PACS forwards earlier studies beside a new one. Their priorities have no place on today's worklist."""
        is_old = is_older(header, self._settings.max_study_days)
        return [(to, kind) for to, kind in routes if not (is_old and kind is Kind.MESSAGE)]

    def _missing(self, study: Study, record: Record, header: Dataset) -> list[Route]:
        """What has never gone to a destination, and what the PACS seems to have lost."""
        seen = self._own_objects(study)
        renamed = {sop_class for sop_class, uid in seen if not is_ours(uid)}
        is_quiet = record.resent is not None and time.time() - record.resent < _QUIET_SECONDS
        routes = []
        for destination, kind in self._router.routes(record, header):
            if kind is Kind.MESSAGE:
                is_missing = not record.states_of(kind)
            else:
                states, sop_class = record.states_of(kind, destination.name), SOP_CLASSES[kind]
                is_in_pacs = (sop_class, instance_uid(record.uid, kind)) in seen or sop_class in renamed
                is_lost = states == {DeliveryState.DELIVERED} and not is_in_pacs
                is_missing = not states or (is_lost and not is_quiet)
            if is_missing:
                routes.append((destination, kind))
        return routes

    def _own_objects(self, study: Study) -> set[tuple[str, str]]:
        """Those that came with the study's films this time, and so are in the PACS."""
        return self._drops.own_objects(study.study_uid, study.since - self._settings.settle_seconds)
