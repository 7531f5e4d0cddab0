"""Taking a film into its study, as a new film, a repeat or a correction."""

import shutil
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto

from lungate.errors import LungateError
from lungate.results.reasons import Reason, Refusal
from lungate_gateway.database import Database, insert
from lungate_gateway.pacs.queue.arrival import Arrival, Pixels, acquisition_to_json
from lungate_gateway.pacs.queue.schema import FilmState

_FILMS = "SELECT films.*, study_uid, patient_id FROM films JOIN studies ON studies.id = study_id"
_MOST_CANDIDATES = 200  # a device with a stopped clock or a fixed UID must not make every film slower than the last
_OVERTAKEN = (FilmState.REPLACED, FilmState.MOVED)


class QueueFull(LungateError):
    pass


class DiskFull(LungateError):
    pass


class Added(Enum):
    NEW = auto()  # which includes a correction
    REPEAT = auto()
    OUTDATED = auto()  # a version that a correction has replaced


@dataclass(frozen=True)
class Limits:
    max_films: int
    min_free_bytes: int
    result_bytes: int  # the room that one study's results may take


class Inbox:
    def __init__(self, database: Database, limits: Limits, settle_seconds: float) -> None:
        self._database, self._limits, self._settle_seconds = database, limits, settle_seconds

    def knows(self, instance_uid: str, study_uid: str, acquired: datetime | None) -> bool:
        """Whether this film may belong to a study that has been here before."""
        with self._database.transaction() as db:
            return bool(_candidates(db, instance_uid, study_uid, acquired))

    def add(self, arrival: Arrival, file: bytes) -> Added:
        """Raises `QueueFull` or `DiskFull` if the film cannot be kept."""
        try:
            with self._database.transaction() as db:
                if any(
                    arrival.repeats(film) and film["state"] == FilmState.RECEIVED for film in _versions(db, arrival)
                ):
                    return Added.REPEAT
                self._check_room(db, len(file))
            self._database.reserve_journal(max(len(file), self._limits.result_bytes))
            with self._database.transaction() as db:
                self._check_room(db, len(file))  # again, since the journal may have grown
                return self._add(db, arrival, file, time.time())
        except (sqlite3.OperationalError, OSError) as error:
            raise DiskFull("the queue cannot be written") from error

    def upgrade(self, describe: Callable[[bytes, Pixels], Arrival]) -> None:
        """Take the films that an earlier format left waiting into their studies, as if they had just arrived."""
        waiting = "FROM files CROSS JOIN films ON films.id = film_id WHERE acquisition IS NULL ORDER BY film_id"
        with self._database.transaction() as db:
            film_ids = [row["id"] for row in db.execute(f"SELECT id {waiting}")]
        for film_id in film_ids:
            with self._database.transaction() as db:
                self._upgrade(db, film_id, describe)
        self._database.erase_journal()

    def _upgrade(self, db: sqlite3.Connection, film_id: int, describe: Callable[[bytes, Pixels], Arrival]) -> None:
        film = db.execute(f"{_FILMS} WHERE films.id = ?", [film_id]).fetchone()
        study = db.execute("SELECT * FROM studies WHERE id = ?", [film["study_id"]]).fetchone()
        (file,) = db.execute("SELECT data FROM files WHERE film_id = ?", [film_id]).fetchone()
        refusal = Refusal(Reason(film["refusal_code"]), film["refusal_text"]) if film["refusal_code"] else None
        arrival = describe(file, Pixels(film["pixel_digest"], film["syntax"], film["thumbnail"], refusal))
        arrival = replace(arrival, instance_uid=film["instance_uid"], study_uid=film["study_uid"])
        db.execute("DELETE FROM studies WHERE id = ?", [study["id"]])
        self._add(db, arrival, file, film["received"])
        if study["state"] == "failed":
            statement = "UPDATE studies SET state = 'failed', error = ? WHERE study_uid = ? AND patient_id = ?"
            db.execute(statement, [study["error"], arrival.study_uid, arrival.patient_id])

    def _check_room(self, db: sqlite3.Connection, size: int) -> None:
        """A film is taken only if its results will fit too, beside those of the studies that are ahead of it."""
        films, unscreened, unsent, reusable = db.execute(
            """SELECT (SELECT count(*) FROM files),
                (SELECT count(*) FROM studies WHERE state IN ('received', 'failed')),
                (SELECT count(DISTINCT result_id) FROM deliveries WHERE state IN ('waiting', 'failed')),
                freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"""
        ).fetchone()
        if films + unsent >= self._limits.max_films:
            raise QueueFull("the queue is full")
        growth = max(0, size + (unscreened + 1) * self._limits.result_bytes - reusable)
        if shutil.disk_usage(self._database.file).free - growth < self._limits.min_free_bytes:
            raise DiskFull("the disk is full")

    def _add(self, db: sqlite3.Connection, arrival: Arrival, file: bytes, now: float) -> Added:
        versions = _versions(db, arrival)
        live = [film for film in versions if film["state"] not in _OVERTAKEN]
        if earlier := next((film for film in live if arrival.repeats(film)), None):
            self._repeat(db, earlier, arrival, file, now)
            return Added.REPEAT
        if _is_outdated(arrival, versions, live):
            return Added.OUTDATED

        study_id = _study_for(db, arrival, now)
        moved_from = None
        for film in versions:
            has_moved = film["study_id"] != study_id
            state = FilmState.MOVED if has_moved else FilmState.REPLACED
            db.execute("UPDATE films SET state = ? WHERE id = ?", [state, film["id"]])
            if has_moved and film in live:
                moved_from = film["study_id"]
                self._wake(db, moved_from, now)
        _insert(db, arrival, file, study_id, FilmState.RECEIVED, now, moved_from)
        self._wake(db, study_id, now)
        return Added.NEW

    def _repeat(self, db: sqlite3.Connection, earlier: sqlite3.Row, arrival: Arrival, file: bytes, now: float) -> None:
        """The file is held once more, since its study's results may be wanted again."""
        if earlier["state"] != FilmState.DONE or arrival.pixels.refusal:
            return
        study_id = earlier["study_id"]
        if earlier["acquisition"]:
            db.execute("UPDATE films SET state = 'resent' WHERE id = ?", [earlier["id"]])
            db.execute("INSERT OR IGNORE INTO files VALUES (?, 'film', ?)", [earlier["id"], file])
        elif db.execute("SELECT 1 FROM deliveries WHERE result_id = ?", [earlier["id"]]).fetchone():
            return  # an earlier format's result, which this version has been sending
        else:  # an earlier format kept too little of a result to send it again, so it may have to be made afresh
            study_id = _study_for(db, arrival, now)
            _insert(db, arrival, file, study_id, FilmState.RESENT, now, None)
        self._wake(db, study_id, now)

    def _wake(self, db: sqlite3.Connection, study_id: int, now: float) -> None:
        """The study has work to do, once it has settled."""
        db.execute(
            """UPDATE studies SET since = iif(state = 'received', since, :now), state = 'received', tries = 0,
            error = '', arrivals = arrivals + 1, last_arrival = :now, due = :due WHERE id = :id""",
            {"id": study_id, "now": now, "due": now + self._settle_seconds},
        )


def _candidates(
    db: sqlite3.Connection, instance_uid: str, study_uid: str, acquired: datetime | None
) -> list[sqlite3.Row]:
    """The films that may be versions of this one, with the latest first."""
    clues = {"instance_uid": instance_uid, "study_uid": study_uid, "acquired": acquired and acquired.isoformat()}
    found: dict[int, sqlite3.Row] = {}
    for column, value in clues.items():
        order = "studies.id" if column == "study_uid" else "films.id"  # as its index has them
        query = f"{_FILMS} WHERE {column} = ? ORDER BY {order} DESC LIMIT {_MOST_CANDIDATES}"
        found |= {film["id"]: film for film in db.execute(query, [value])}
    return [found[film_id] for film_id in sorted(found, reverse=True)]


def _versions(db: sqlite3.Connection, arrival: Arrival) -> list[sqlite3.Row]:
    candidates = _candidates(db, arrival.instance_uid, arrival.study_uid, arrival.acquisition.time)
    return [film for film in candidates if arrival.is_version_of(film)]


def _is_outdated(arrival: Arrival, versions: list[sqlite3.Row], live: list[sqlite3.Row]) -> bool:
    """A PACS may keep a film beside its correction, and forward both. The old one must not undo the correction."""
    if arrival.pixels.refusal and any(not film["refusal_code"] for film in live):
        return True  # nor must a damaged copy take the place of a sound one
    came_before = any(arrival.repeats(film) for film in versions)
    return came_before and not all(arrival.overwrites(film) for film in live)


def _study_for(db: sqlite3.Connection, arrival: Arrival, now: float) -> int:
    """Films of two patients are never one study, whatever their Study Instance UIDs say."""
    names = [arrival.study_uid, arrival.patient_id]
    query = "SELECT id FROM studies INDEXED BY studies_by_uid WHERE study_uid = ? AND patient_id = ?"
    if study := db.execute(query, names).fetchone():
        return study["id"]
    row = {"study_uid": arrival.study_uid, "patient_id": arrival.patient_id, "received": now, "last_arrival": now}
    return insert(db, "studies", row)


def _insert(
    db: sqlite3.Connection,
    arrival: Arrival,
    file: bytes,
    study_id: int,
    state: FilmState,
    now: float,
    moved_from: int | None,
) -> None:
    pixels, acquired = arrival.pixels, arrival.acquisition.time
    film = {
        "study_id": study_id,
        "state": state,
        "received": now,
        "instance_uid": arrival.instance_uid,
        "identity_digest": arrival.identity_digest,
        "pixel_digest": pixels.digest,
        "syntax": pixels.syntax,
        "thumbnail": pixels.thumbnail,
        "refusal_code": pixels.refusal and pixels.refusal.reason,
        "refusal_text": pixels.refusal and pixels.refusal.words,
        "caller": arrival.caller,
        "acquisition": acquisition_to_json(arrival.acquisition),
        "acquired": acquired and acquired.isoformat(),
        "anonymised": arrival.anonymised,
        "accession": arrival.accession,
        "moved_from": moved_from,
    }
    db.execute("INSERT INTO files VALUES (?, 'film', ?)", [insert(db, "films", film), file])
