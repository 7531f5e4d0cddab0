"""The bridge's memory. Each step of a film is one transaction, so a crash anywhere loses and repeats nothing."""

import json
import shutil
import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from lungate.errors import LungateError
from lungate.results.reasons import Reason, Refusal
from lungate_gateway.database import Database

# A film is `received`, then `screened` (its objects wait to be sent), then `done`. Only its row outlasts that.
_MIGRATIONS = [
    [
        """CREATE TABLE films (
            id INTEGER PRIMARY KEY AUTOINCREMENT, identity TEXT NOT NULL, pixels TEXT NOT NULL, syntax TEXT NOT NULL,
            likeness BLOB NOT NULL, instance_uid TEXT NOT NULL, study_uid TEXT NOT NULL, received REAL NOT NULL,
            state TEXT NOT NULL DEFAULT 'received', failed INTEGER NOT NULL DEFAULT 0, tries INTEGER NOT NULL DEFAULT 0,
            since REAL NOT NULL, due REAL NOT NULL DEFAULT 0, error TEXT NOT NULL DEFAULT '', result TEXT)""",
        "CREATE INDEX by_identity ON films (identity)",
        "CREATE INDEX by_state ON films (state, failed, due)",
        """CREATE TABLE objects (
            film INTEGER NOT NULL REFERENCES films ON DELETE CASCADE, kind TEXT NOT NULL, data BLOB NOT NULL,
            PRIMARY KEY (film, kind))""",
    ],
    [
        "ALTER TABLE films RENAME COLUMN identity TO identity_digest",
        "ALTER TABLE films RENAME COLUMN pixels TO pixel_digest",
        "ALTER TABLE films RENAME COLUMN likeness TO thumbnail",
        "ALTER TABLE objects RENAME COLUMN film TO film_id",
        "ALTER TABLE films ADD COLUMN refusal_code TEXT",
        "ALTER TABLE films ADD COLUMN refusal_text TEXT",
    ],
]
_UNFINISHED = "state IN ('received', 'screened')"
_TRANSCODING_ERROR = 6  # grey levels, in the thumbnail


class QueueFull(LungateError):
    pass


class DiskFull(LungateError):
    pass


@dataclass(frozen=True)
class Limits:
    max_films: int
    min_free_bytes: int
    result_bytes: int  # the room that one film's results may take


@dataclass(frozen=True)
class Arrival:
    identity_digest: str  # of the instance, the study and the patient
    pixel_digest: str  # of the pixel data as it was sent
    syntax: str
    thumbnail: bytes  # 16 x 16 grey levels, to know the same pixels once a PACS has transcoded them
    instance_uid: str
    study_uid: str
    refusal: Refusal | None = None  # if the film could not be decoded, and so waits only for its report

    def repeats(self, earlier: sqlite3.Row) -> bool:
        if self.syntax == earlier["syntax"] or not self.thumbnail or not earlier["thumbnail"]:
            return self.pixel_digest == earlier["pixel_digest"]
        pairs = zip(self.thumbnail, earlier["thumbnail"], strict=True)
        return all(abs(ours - theirs) <= _TRANSCODING_ERROR for ours, theirs in pairs)


class Entry(NamedTuple):
    """A film's place in the queue."""

    id: int
    objects: dict[str, bytes]  # DICOM files by kind: first the `film`, and then its `report` and `capture`


class Queue:
    def __init__(self, folder: Path, *, create: bool = True) -> None:
        self._database = Database(folder / "queue.sqlite", _MIGRATIONS, create=create)

    def add(self, arrival: Arrival, file: bytes, limits: Limits) -> bool:
        """False if the film has been seen before. Raises `QueueFull` or `DiskFull` if it cannot be kept."""
        try:
            with self._database.transaction() as db:
                if self._has(db, arrival):
                    return False
                self._check_room(db, len(file), limits)
            self._database.reserve_journal(max(len(file), limits.result_bytes))
            with self._database.transaction() as db:
                if self._has(db, arrival):
                    return False
                self._check_room(db, len(file), limits)  # again, since the journal may have grown
                self._insert(db, arrival, file)
        except (sqlite3.OperationalError, OSError) as error:
            raise DiskFull("the queue cannot be written") from error
        return True

    @staticmethod
    def _has(db: sqlite3.Connection, arrival: Arrival) -> bool:
        earlier = db.execute("SELECT * FROM films WHERE identity_digest = ?", [arrival.identity_digest]).fetchall()
        return any(arrival.repeats(row) for row in earlier)

    def _check_room(self, db: sqlite3.Connection, size: int, limits: Limits) -> None:
        """A film is taken only if its results will fit too, beside those of the films that are ahead of it."""
        query = f"SELECT count(*), count(*) FILTER (WHERE state = 'received') FROM films WHERE {_UNFINISHED}"
        unfinished, unscreened = db.execute(query).fetchone()
        if unfinished >= limits.max_films:
            raise QueueFull("the queue is full")
        (reusable,) = db.execute(
            "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        ).fetchone()
        growth = max(0, size + (unscreened + 1) * limits.result_bytes - reusable)
        if shutil.disk_usage(self._database.file).free - growth < limits.min_free_bytes:
            raise DiskFull("the disk is full")

    @staticmethod
    def _insert(db: sqlite3.Connection, arrival: Arrival, file: bytes) -> None:
        values = vars(arrival) | {"now": time.time(), "refusal_code": None, "refusal_text": None}
        if arrival.refusal:
            values |= {"refusal_code": arrival.refusal.reason, "refusal_text": arrival.refusal.words}
        row = db.execute(
            """INSERT INTO films (
                identity_digest, pixel_digest, syntax, thumbnail, instance_uid, study_uid, received, since,
                refusal_code, refusal_text)
            VALUES (
                :identity_digest, :pixel_digest, :syntax, :thumbnail, :instance_uid, :study_uid, :now, :now,
                :refusal_code, :refusal_text)""",
            values,
        )
        db.execute("INSERT INTO objects VALUES (?, 'film', ?)", [row.lastrowid, file])

    def next(self, state: str) -> Entry | None:
        """The entry whose turn has come. One that keeps failing goes behind the others."""
        with self._database.transaction() as db:
            query = "SELECT id FROM films WHERE state = ? AND failed = 0 AND due <= ? ORDER BY due, id LIMIT 1"
            if not (row := db.execute(query, [state, time.time()]).fetchone()):
                return None
            objects = db.execute("SELECT kind, data FROM objects WHERE film_id = ?", [row["id"]]).fetchall()
        return Entry(row["id"], dict(objects))

    def refusal(self, film_id: int) -> Refusal | None:
        """Why the film could not be decoded when it arrived."""
        with self._database.transaction() as db:
            row = db.execute("SELECT * FROM films WHERE id = ?", [film_id]).fetchone()
        if row["refusal_code"] is None:
            return None
        return Refusal(Reason(row["refusal_code"]), row["refusal_text"], row["instance_uid"], row["study_uid"])

    def advance(self, film_id: int, objects: Mapping[str, bytes], result: Mapping[str, Any] | None = None) -> None:
        """Replace what is kept of a film. With nothing left to send, it is done."""
        state = "screened" if objects else "done"
        with self._database.transaction() as db:
            db.execute("DELETE FROM objects WHERE film_id = ?", [film_id])
            db.executemany("INSERT INTO objects VALUES (?, ?, ?)", [(film_id, *item) for item in objects.items()])
            db.execute("UPDATE films SET state = ?, tries = 0, due = 0, error = '' WHERE id = ?", [state, film_id])
            if result is not None:
                db.execute("UPDATE films SET result = ? WHERE id = ?", [json.dumps(result), film_id])
        self._database.erase_journal()

    def postpone(self, film_id: int, error: str, *, longest: float, give_up_after: float) -> None:
        """Wait twice as long as last time."""
        with self._database.transaction() as db:
            db.execute(
                """UPDATE films SET tries = tries + 1, error = :error, failed = (:now - since >= :give_up),
                due = :now + min(:longest, 1 << min(tries, 20)) WHERE id = :id AND state != 'done'""",
                {"id": film_id, "error": error, "now": time.time(), "longest": longest, "give_up": give_up_after},
            )

    def retry(self, film_ids: Sequence[int]) -> int:
        """These failed films, or with none named, all that failed."""
        with self._database.transaction() as db:
            chosen = self._failed(db, film_ids)
            statement = "UPDATE films SET failed = 0, tries = 0, due = 0, since = ? WHERE id = ?"
            db.executemany(statement, [(time.time(), film_id) for film_id in chosen])
        return len(chosen)

    def purge(self, film_ids: Sequence[int]) -> int:
        """These failed films, or with none named, all that failed."""
        with self._database.transaction() as db:
            chosen = self._failed(db, film_ids)
        for film_id in chosen:  # one at a time, which is what the journal has room for
            with self._database.transaction() as db:
                db.execute("DELETE FROM films WHERE id = ? AND failed", [film_id])
            self._database.erase_journal()
        return len(chosen)

    @staticmethod
    def _failed(db: sqlite3.Connection, film_ids: Sequence[int]) -> list[int]:
        failed = {row["id"] for row in db.execute(f"SELECT id FROM films WHERE {_UNFINISHED} AND failed")}
        if others := set(film_ids) - failed:
            listed = ", ".join(map(str, sorted(others)))
            raise LungateError(f"only failed films can be changed, and {listed} has not failed")
        return sorted(set(film_ids) or failed)

    def rows(self, *, everything: bool) -> list[dict[str, Any]]:
        columns = "id, iif(failed, 'failed', state) AS state, received, tries, instance_uid, study_uid, error, result"
        condition = "1" if everything else _UNFINISHED
        with self._database.transaction() as db:
            rows = db.execute(f"SELECT {columns} FROM films WHERE {condition} ORDER BY id").fetchall()
        return [dict(row) | {"result": json.loads(row["result"] or "null")} for row in rows]

    def counts(self) -> dict[str, int]:
        """How many films are in each unfinished state."""
        query = f"SELECT iif(failed, 'failed', state), count(*) FROM films WHERE {_UNFINISHED} GROUP BY 1"
        with self._database.transaction() as db:
            return {"received": 0, "screened": 0, "failed": 0} | dict(db.execute(query).fetchall())

    def oldest_seconds(self) -> float:
        """The age of the oldest film that is still being tried."""
        with self._database.transaction() as db:
            (received,) = db.execute(f"SELECT min(received) FROM films WHERE {_UNFINISHED} AND failed = 0").fetchone()
        return 0 if received is None else time.time() - received
