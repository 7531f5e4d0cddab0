"""What becomes of a study once it has settled: a result, a correction, a withdrawal, or its result once more."""

import logging
import time
from dataclasses import replace

from lungate.limits import MAX_STUDY_FILMS
from lungate.results.change import Change, NotCompared
from lungate_gateway.header import text, time_taken
from lungate_gateway.observability.logs import fields
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.destinations import Kind
from lungate_gateway.pacs.documents.source import filing_of, source_of
from lungate_gateway.pacs.documents.uids import new_uid
from lungate_gateway.pacs.drops import DropLog, DropReason, Origin
from lungate_gateway.pacs.identity import origin_of, person_of
from lungate_gateway.pacs.keys import Key
from lungate_gateway.pacs.loop import cause_of
from lungate_gateway.pacs.metrics import Metrics, Work
from lungate_gateway.pacs.queue.schema import FilmState
from lungate_gateway.pacs.queue.studies import Record, Step, Studies, Study
from lungate_gateway.pacs.resending import Resender
from lungate_gateway.pacs.routing import Router
from lungate_gateway.pacs.screening import Gateway, Screening, choose_late_film

log = logging.getLogger(__name__)


class StudyWorker:
    def __init__(
        self, settings: BridgeSettings, studies: Studies, gateway: Gateway, key: Key, drops: DropLog, metrics: Metrics
    ) -> None:
        self._settings = settings
        self._studies = studies
        self._gateway = gateway
        self._key = key
        self._drops = drops
        self._metrics = metrics
        self._router = Router(settings.destinations, key)
        self._resender = Resender(settings, studies, gateway, self._router, drops)

    def step(self) -> bool:
        if not (study := self._studies.next()):
            return False
        try:
            work, step = self._work_on(study)
            if self._studies.advance(study, step) and work:
                self._metrics.worked.labels(work).inc()
        except Exception as error:
            cause = cause_of(error)
            log.warning("will try again", extra=fields(study=study.id, cause=cause))
            self._studies.postpone(study, cause, self._settings.retries)
            self._metrics.worked.labels(Work.RETRIED).inc()
            return False
        return True

    def _work_on(self, study: Study) -> tuple[str | None, Step]:
        """One piece of work. A study that needs more gets another turn."""
        standing, has_new_films = study.standing, bool(study.films_in(FilmState.RECEIVED))
        if standing:
            state = study.films[standing.film_id].state
            if state is FilmState.MOVED or (state is FilmState.REPLACED and not has_new_films):
                return Work.WITHDRAWN, self._withdraw(study, standing)
            if state is not FilmState.REPLACED and self._studies.is_comparison_void(standing):
                return Work.WITHDRAWN, self._withdraw_comparison(study, standing)
        if has_new_films or self._resender.needs_screening(study):
            return self._screen(study)
        step = self._resender.resend(study)
        return Work.RESENT if step.outgoing else None, step

    def _screen(self, study: Study) -> tuple[str, Step]:
        films = [*study.films_in(FilmState.RESENT), *study.films_in(FilmState.RECEIVED)][-MAX_STUDY_FILMS:]
        screening = self._gateway.screen(study, films, self._router.pictures)
        standing = study.standing
        if not standing and screening.is_of_another_body_part:
            for header in screening.headers.values():
                self._drops.record(DropReason.OTHER_BODY_PART, origin_of(header, Origin(), self._key))
            return Work.OTHER_BODY_PART, Step(dict.fromkeys(screening.notes, DropReason.OTHER_BODY_PART))
        is_corrected = standing and study.films[standing.film_id].state is FilmState.REPLACED
        if standing and not is_corrected and not self._resender.needs_screening(study):
            screening, wins = choose_late_film(screening, standing, study.films[standing.film_id])
            if not wins:  # a film that has come again keeps its turn, in case its result is wanted again
                return Work.PASSED_OVER, Step(_without(screening.notes, standing.film_id))
        record = self._record(study, screening)
        routes = self._router.routes(record, screening.header)
        if not study.films_in(FilmState.RECEIVED):
            routes = self._resender.without_stale_messages(routes, screening.header)
        outgoing = [
            *self._router.take_back(record, screening.header, study.records),
            *self._router.make(record, screening.header, routes, study.records),
        ]
        return screening.answer.result.outcome, Step(screening.notes, record, outgoing)

    def _record(self, study: Study, screening: Screening) -> Record:
        header, moved_from = screening.header, screening.film.moved_from
        predecessors = _sent_results(study)
        if moved_from and not predecessors and (former := self._studies.get(moved_from)):
            predecessors = _sent_results(former)
        return Record(
            uid=new_uid(),
            made=time.time(),
            film_id=screening.film.id,
            answer=screening.answer,
            filing=self._key.encrypt(filing_of(source_of(header))),
            accession=self._key.accession(text(header, "AccessionNumber")),
            person=person_of(header, self._key) if screening.answer.result.scores else None,
            taken=time_taken(header),
            previous_taken=screening.previous_taken,
            predecessors=predecessors,
        )

    def _withdraw(self, study: Study, standing: Record) -> Step:
        return self._amend(study, replace(standing, answer=None, person=None))

    def _withdraw_comparison(self, study: Study, standing: Record) -> Step:
        assert standing.answer
        answer = replace(standing.answer, change=Change(reason_code=NotCompared.PREVIOUS_CORRECTED))
        return self._amend(study, replace(standing, answer=answer))

    def _amend(self, study: Study, amended: Record) -> Step:
        """A new version of the standing result, made without its film."""
        predecessors = _sent_results(study)
        record = replace(amended, id=0, uid=new_uid(), made=time.time(), previous_taken=None, predecessors=predecessors)
        # A destination that was named later has nothing to amend.
        told = {delivery.kind is Kind.MESSAGE for each in study.records for delivery in each.deliveries}
        routes = [(to, kind) for to, kind in self._router.routes(record, None) if (kind is Kind.MESSAGE) in told]
        outgoing = [
            *self._router.take_back(record, None, study.records),
            *self._router.make(record, None, routes, study.records),
        ]
        return Step(record=record, outgoing=outgoing)


def _sent_results(study: Study) -> tuple[tuple[str, str], ...]:
    return tuple((study.study_uid, record.uid) for record in study.records if record.answer and record.is_sent)


def _without(notes: dict[int, str], film_id: int) -> dict[int, str]:
    return {each: note for each, note in notes.items() if each != film_id}
