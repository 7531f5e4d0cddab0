"""Having the gateway screen a study's films, and deciding whether that changes the study's result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from pydicom import Dataset

from lungate.client import Client
from lungate.errors import LungateError
from lungate.imaging.tags import read_tags
from lungate.pipeline.studies import choose_film
from lungate.results.film import PictureKind, Result
from lungate.results.reasons import Reason
from lungate.results.study import StudyResult
from lungate_gateway.header import read_header, time_taken
from lungate_gateway.pacs.identity import person_of
from lungate_gateway.pacs.keys import Key
from lungate_gateway.pacs.queue.studies import Film, Record, Studies, Study

USED = "used"  # the note on the film that a result is about
_OF_A_CHEST = {USED, Reason.NO_LUNGS, Reason.PARTIAL_CHEST, Reason.SEVERAL_FILMS}


@dataclass(frozen=True)
class Screening:
    answer: StudyResult
    film: Film  # that it is about
    headers: dict[int, Dataset]  # of all the films, by id
    notes: dict[int, str]  # on each, as a code
    previous_taken: datetime | None

    @property
    def header(self) -> Dataset:
        return self.headers[self.film.id]

    @property
    def is_of_another_body_part(self) -> bool:
        """Such a study gets no report. Any other may be of a chest, where silence could read as a clear result."""
        shows_a_chest = any(note in _OF_A_CHEST for note in self.notes.values())
        return not shows_a_chest and all(read_tags(header).other_part for header in self.headers.values())


class Gateway:
    """The gateway, as the bridge uses it."""

    def __init__(self, client: Client, studies: Studies, key: Key) -> None:
        self._client, self._studies, self._key = client, studies, key

    def screen(self, study: Study, films: Sequence[Film], pictures: Sequence[PictureKind]) -> Screening:
        headers = {film.id: read_header(self._studies.file(film)) for film in films}
        readable = [film for film in films if not film.refusal]
        unreadable = [film for film in films if film.refusal]
        previous = self._previous(study, [headers[film.id] for film in readable])
        notes = {film.id: str(film.refusal.reason) for film in films if film.refusal}
        if readable:
            answer = self._ask(readable, previous, pictures)
            used = readable[answer.index]
            notes |= {readable[each.index].id: str(each.reason_code or each.omission) for each in answer.passed_over}
            notes[used.id] = str(answer.result.reason_code or USED)
        if unreadable and not (readable and answer.result.scores):  # that may be the frontal film
            used = unreadable[0]
            assert used.refusal
            answer = StudyResult(Result.refused(used.refusal, self._client.describe().name))
        return Screening(answer, used, headers, notes, previous.taken if previous else None)

    def pictures_for(self, record: Record, film: Film, kinds: Sequence[PictureKind]) -> dict[PictureKind, bytes]:
        """A result's pictures, drawn again. There are none if its release is no longer live."""
        assert record.answer
        result = self._ask([film], None, kinds).result
        return result.pictures if result.release == record.answer.result.release else {}

    def _previous(self, study: Study, headers: Sequence[Dataset]) -> Record | None:
        """By the film that came last, which has any correction of the patient."""
        if not (headers and (person := person_of(headers[-1], self._key))):
            return None
        return self._studies.previous(study, person, time_taken(headers[-1]))

    def _ask(self, films: Sequence[Film], previous: Record | None, pictures: Sequence[PictureKind]) -> StudyResult:
        files = map(self._studies.file, films)  # read one at a time
        answer = self._client.screen_study(files, previous=previous.answer if previous else None, pictures=pictures)
        reasons = {each.reason_code: each.reason for each in answer.passed_over}
        reasons[answer.result.reason_code] = answer.result.reason
        for code in (Reason.DECODER_FAILED, Reason.BAD_REQUEST):  # our own decoder read the films, so this may pass
            if code in reasons:
                raise LungateError(f"the gateway could not screen the study: {reasons[code]}")
        return answer


def choose_late_film(screening: Screening, standing: Record, standing_film: Film) -> tuple[Screening, bool]:
    """A late film against the one that the study's result is about, whose pixels are gone. True if it wins."""
    assert standing.answer
    if screening.film.id == standing_film.id or not screening.answer.result.scores:
        return screening, False
    if not standing.answer.result.scores or standing_film.id in screening.headers:
        return screening, True
    both = [(standing.answer.result, standing_film), (screening.answer.result, screening.film)]
    chosen = choose_film([replace(result, acquisition=film.acquisition) for result, film in both])
    (other,) = chosen.passed_over
    if other.index == 1:
        return replace(screening, notes=screening.notes | {screening.film.id: str(other.omission)}), False
    passed_over = (*screening.answer.passed_over, replace(other, index=len(screening.headers)))
    answer = replace(screening.answer, choice=chosen.choice, passed_over=passed_over)
    return replace(screening, answer=answer, notes=screening.notes | {standing_film.id: str(other.omission)}), True
