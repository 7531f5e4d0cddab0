"""The studies that have work to do, and the results that come of it."""

import json
import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from lungate.results.acquisition import Acquisition
from lungate.results.reasons import Reason, Refusal
from lungate.results.study import StudyResult
from lungate.study_wire import study_from_wire, study_to_wire
from lungate.v1 import screening_pb2 as pb
from lungate_gateway.database import Database, insert
from lungate_gateway.pacs.destinations import Kind
from lungate_gateway.pacs.queue import outbox
from lungate_gateway.pacs.queue.arrival import acquisition_from_json
from lungate_gateway.pacs.queue.outbox import Delivery, Outgoing
from lungate_gateway.pacs.queue.retries import NEXT_TRY, Retries
from lungate_gateway.pacs.queue.schema import IS_HELD, IS_STANDING, DeliveryState, FilmState


@dataclass(frozen=True)
class Film:
    id: int
    state: FilmState
    instance_uid: str
    acquisition: Acquisition
    refusal: Refusal | None  # why it could not be decoded when it arrived
    moved_from: int | None  # the study that a correction took it from


@dataclass(frozen=True)
class Record:
    """One version of a study's result."""

    uid: str  # of its report
    made: float
    film_id: int
    answer: StudyResult | None  # a withdrawal has none
    filing: bytes  # the encrypted tags under which it was filed
    accession: str | None = None
    person: str | None = None  # by whom a later study finds it
    taken: datetime | None = None  # when its film was
    previous_taken: datetime | None = None  # and the film that it was compared with
    predecessors: tuple[tuple[str, str], ...] = ()  # the study and report UIDs of the results that it replaces
    id: int = 0
    resent: float | None = None  # when it was last sent again
    deliveries: tuple[Delivery, ...] = ()

    @property
    def is_sent(self) -> bool:
        """Whether anyone has it, or is about to."""
        return any(delivery.state is not DeliveryState.DROPPED for delivery in self.deliveries)

    def states_of(self, kind: Kind, destination: str | None = None) -> set[DeliveryState]:
        """Of one object's deliveries to a destination, or to any. One that was dropped does not count."""
        ours = [each for each in self.deliveries if each.kind is kind and destination in (None, each.destination)]
        return {each.state for each in ours} - {DeliveryState.DROPPED}


@dataclass(frozen=True)
class Study:
    id: int
    study_uid: str
    arrivals: int  # a count that shows whether anything has come since it was read
    since: float  # when its present work began
    films: dict[int, Film]
    records: list[Record]  # the oldest first

    @property
    def standing(self) -> Record | None:
        """The latest result, unless that has been withdrawn."""
        return self.records[-1] if self.records and self.records[-1].answer else None

    def films_in(self, *states: FilmState) -> list[Film]:
        return [film for film in self.films.values() if film.state in states]


@dataclass(frozen=True)
class Step:
    """What a piece of work on a study comes to."""

    notes: Mapping[int, str] = field(default_factory=dict)  # the films that it is done with, and what became of each
    record: Record | None = None  # a new result, or with an id the one that is sent again
    outgoing: Sequence[Outgoing] = ()


class Studies:
    def __init__(self, database: Database) -> None:
        self._database = database

    def next(self) -> Study | None:
        """The settled study whose turn has come. One that keeps failing goes behind the others."""
        with self._database.transaction() as db:
            query = "SELECT id FROM studies WHERE state = 'received' AND due <= ? ORDER BY due, id LIMIT 1"
            row = db.execute(query, [time.time()]).fetchone()
            return _study(db, row["id"]) if row else None

    def get(self, study_id: int) -> Study | None:
        with self._database.transaction() as db:
            return _study(db, study_id)

    def file(self, film: Film) -> bytes:
        with self._database.transaction() as db:
            return db.execute("SELECT data FROM files WHERE film_id = ?", [film.id]).fetchone()["data"]

    def previous(self, study: Study, person: str, taken: datetime) -> Record | None:
        """The result of this person's last scored study before that time. At the same time, the order of arrival."""
        query = f"""
            SELECT results.* FROM results JOIN studies ON studies.id = study_id
            WHERE person = ? AND (taken, study_id) < (?, ?) AND study_uid != ? AND {IS_STANDING}
            ORDER BY taken DESC, results.id DESC LIMIT 1"""
        with self._database.transaction() as db:
            row = db.execute(query, [person, taken.isoformat(), study.id, study.study_uid]).fetchone()
            return _record(db, row) if row else None

    def is_comparison_void(self, record: Record) -> bool:
        """Whether the extent that this result was compared with no longer stands. One that has expired still does."""
        change = record.answer.change if record.answer else None
        if not (change and change.direction):
            return False
        query = f"""SELECT answer, {IS_STANDING} AS stands FROM results JOIN studies ON studies.id = study_id
            WHERE person = ? AND study_uid = ?"""
        with self._database.transaction() as db:
            versions = db.execute(query, [record.person, change.previous_study_uid]).fetchall()
        for answer in (answer_from(row["answer"]) for row in versions if row["stands"]):
            scores = answer.result.scores if answer else None
            if scores and scores.firm_extent and scores.firm_extent.total == change.previous_total:
                return False
        return bool(versions)

    def advance(self, study: Study, step: Step) -> bool:
        """False, and nothing is kept, if a film has come in the meantime. The study must then settle again."""
        with self._database.transaction() as db:
            row = db.execute("SELECT arrivals FROM studies WHERE id = ?", [study.id]).fetchone()
            if row["arrivals"] != study.arrivals:
                return False
            statement = "UPDATE films SET state = 'done', note = coalesce(nullif(?, ''), note) WHERE id = ?"
            db.executemany(statement, [(note, film_id) for film_id, note in step.notes.items()])
            if step.record:
                outbox.add(db, _keep(db, study, step.record), step.outgoing)
        self._finish(study)
        return True

    def _finish(self, study: Study) -> None:
        """Delete the files that have served. One at a time is what the journal has room for."""
        served = f"SELECT film_id FROM files JOIN films ON id = film_id WHERE study_id = ? AND NOT {IS_HELD} LIMIT 1"
        while True:
            with self._database.transaction() as db:
                if not db.execute(f"DELETE FROM files WHERE film_id = ({served})", [study.id]).rowcount:
                    break
        self._database.erase_journal()
        with self._database.transaction() as db:
            db.execute(
                f"""UPDATE studies SET tries = 0, error = '',
                state = iif(EXISTS (SELECT 1 FROM films WHERE study_id = :id AND {IS_HELD}), 'received', 'done')
                WHERE id = :id AND arrivals = :arrivals""",
                {"id": study.id, "arrivals": study.arrivals},
            )

    def postpone(self, study: Study, error: str, retries: Retries) -> None:
        with self._database.transaction() as db:
            db.execute(
                f"""UPDATE studies SET {NEXT_TRY}, state = iif(since <= :give_up_before, 'failed', state)
                WHERE id = :id AND arrivals = :arrivals""",
                retries.values(error) | {"id": study.id, "arrivals": study.arrivals},
            )


def _study(db: sqlite3.Connection, study_id: int) -> Study | None:
    if not (study := db.execute("SELECT * FROM studies WHERE id = ?", [study_id]).fetchone()):
        return None
    # What an earlier format kept says too little to be corrected, compared with or sent again.
    films = db.execute("SELECT * FROM films WHERE study_id = ? AND acquisition NOT NULL ORDER BY id", [study_id])
    results = db.execute("SELECT * FROM results WHERE study_id = ? AND uid NOT NULL ORDER BY id", [study_id])
    return Study(
        study_id,
        study["study_uid"],
        study["arrivals"],
        study["since"],
        {row["id"]: _film(row, study["study_uid"]) for row in films.fetchall()},
        [_record(db, row) for row in results.fetchall()],
    )


def _film(row: sqlite3.Row, study_uid: str) -> Film:
    refusal = None
    if row["refusal_code"]:
        refusal = Refusal(Reason(row["refusal_code"]), row["refusal_text"], row["instance_uid"], study_uid)
    acquisition = acquisition_from_json(row["acquisition"])
    return Film(row["id"], FilmState(row["state"]), row["instance_uid"], acquisition, refusal, row["moved_from"])


def answer_from(stored: bytes | None) -> StudyResult | None:
    return study_from_wire(pb.ScreenStudyResponse.FromString(stored)) if stored else None


def _record(db: sqlite3.Connection, row: sqlite3.Row) -> Record:
    return Record(
        uid=row["uid"],
        made=row["made"],
        film_id=row["film_id"],
        answer=answer_from(row["answer"]),
        filing=row["filing"],
        accession=row["accession"],
        person=row["person"],
        taken=row["taken"] and datetime.fromisoformat(row["taken"]),
        previous_taken=row["previous_taken"] and datetime.fromisoformat(row["previous_taken"]),
        predecessors=tuple((study_uid, uid) for study_uid, uid in json.loads(row["predecessors"])),
        id=row["id"],
        resent=row["resent"],
        deliveries=outbox.deliveries_of(db, row["id"]),
    )


def _wake_later_studies(db: sqlite3.Connection, study: Study, replaced: Record) -> None:
    """They may have been compared with the result that is being replaced."""
    db.execute(
        """UPDATE studies NOT INDEXED SET state = 'received', since = :now, due = :now
        WHERE state = 'done' AND id != :id
        AND id IN (SELECT study_id FROM results WHERE person = :person AND previous_taken = :taken)""",
        {
            "id": study.id,
            "person": replaced.person,
            "taken": replaced.taken and replaced.taken.isoformat(),
            "now": time.time(),
        },
    )


def _keep(db: sqlite3.Connection, study: Study, record: Record) -> int:
    """Gives the result's id."""
    if record.id:
        db.execute("UPDATE results SET resent = ? WHERE id = ?", [record.resent, record.id])
        return record.id
    for earlier in study.records:
        outbox.drop_outdated(db, earlier.id)
    if standing := study.standing:
        _wake_later_studies(db, study, standing)
    row = {
        "study_id": study.id,
        "film_id": record.film_id,
        "made": record.made,
        "uid": record.uid,
        "filing": record.filing,
        "accession": record.accession,
        "person": record.person,
        "taken": record.taken and record.taken.isoformat(),
        "previous_taken": record.previous_taken and record.previous_taken.isoformat(),
        "predecessors": json.dumps(record.predecessors),
    }
    if answer := record.answer:
        without_pictures = replace(answer, result=replace(answer.result, pictures={}))
        row["answer"] = study_to_wire(without_pictures).SerializeToString()
        row["result"] = json.dumps(answer.result.as_json())
    return insert(db, "results", row)
