"""The bridge's memory. Each step of a film is one transaction, so a crash anywhere loses and repeats nothing."""

import json
import shutil
import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lungate.errors import LungateError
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
    ]
]
_OPEN = "state IN ('received', 'screened')"


class Full(LungateError):
    pass


@dataclass(frozen=True)
class Arrival:
    identity: str  # a digest of the instance, the study and the patient
    pixels: str  # a digest of the pixel data as it was sent
    syntax: str
    likeness: bytes  # 16 x 16 grey levels, to know the same pixels once a PACS has transcoded them
    instance_uid: str
    study_uid: str

    def repeats(self, earlier: sqlite3.Row) -> bool:
        if self.syntax == earlier["syntax"] or not self.likeness or not earlier["likeness"]:
            return self.pixels == earlier["pixels"]
        return max(abs(ours - theirs) for ours, theirs in zip(self.likeness, earlier["likeness"], strict=True)) <= 6


class Queue:
    def __init__(self, folder: Path, *, create: bool = True) -> None:
        self._database = Database(folder / "queue.sqlite", _MIGRATIONS, create=create)

    def add(self, arrival: Arrival, film: bytes, *, max_films: int, min_free: int) -> bool:
        """False if the film has been seen before. Raises `Full` if it cannot be kept."""
        try:
            with self._database.transaction() as db:
                if any(map(arrival.repeats, db.execute("SELECT * FROM films WHERE identity = ?", [arrival.identity]))):
                    return False
                if db.execute(f"SELECT count(*) FROM films WHERE {_OPEN}").fetchone()[0] >= max_films:
                    raise Full("the queue is full")
                spare = db.execute("SELECT * FROM pragma_freelist_count, pragma_page_size").fetchone()
                if shutil.disk_usage(self._database.file).free - max(0, len(film) - spare[0] * spare[1]) < min_free:
                    raise Full("the disk is full")
                row = db.execute(
                    """INSERT INTO films (identity, pixels, syntax, likeness, instance_uid, study_uid, received, since)
                    VALUES (:identity, :pixels, :syntax, :likeness, :instance_uid, :study_uid, :now, :now)""",
                    vars(arrival) | {"now": time.time()},
                )
                db.execute("INSERT INTO objects VALUES (?, 'film', ?)", [row.lastrowid, film])
        except sqlite3.OperationalError as error:
            raise Full(f"the queue cannot be written: {error}") from error
        return True

    def next(self, state: str) -> tuple[int, dict[str, bytes]] | None:
        """A film whose turn has come, with its objects. One that keeps failing goes behind the others."""
        with self._database.transaction() as db:
            query = "SELECT id FROM films WHERE state = ? AND failed = 0 AND due <= ? ORDER BY due, id LIMIT 1"
            if not (row := db.execute(query, [state, time.time()]).fetchone()):
                return None
            return row["id"], dict(db.execute("SELECT kind, data FROM objects WHERE film = ?", [row["id"]]).fetchall())

    def advance(self, film: int, objects: Mapping[str, bytes], result: Mapping[str, Any] | None = None) -> None:
        """Replace what is kept of a film. With nothing left to send, it is done."""
        with self._database.transaction() as db:
            db.execute("DELETE FROM objects WHERE film = ?", [film])
            db.executemany("INSERT INTO objects VALUES (?, ?, ?)", [(film, *item) for item in objects.items()])
            db.execute(
                "UPDATE films SET state = ?, tries = 0, due = 0, error = '', result = coalesce(?, result) WHERE id = ?",
                ["screened" if objects else "done", result and json.dumps(result), film],
            )

    def postpone(self, film: int, error: str, *, longest: float, give_up_after: float) -> None:
        """Wait twice as long as last time."""
        with self._database.transaction() as db:
            db.execute(
                """UPDATE films SET tries = tries + 1, error = :error, failed = (:now - since >= :give_up),
                due = :now + min(:longest, 1 << min(tries, 20)) WHERE id = :film""",
                {"film": film, "error": error, "now": time.time(), "longest": longest, "give_up": give_up_after},
            )

    def retry(self, films: Sequence[int]) -> int:
        """These failed films, or with none named, all that failed."""
        return self._on_failed(f"UPDATE films SET failed = 0, tries = 0, due = 0, since = {time.time()}", films)

    def purge(self, films: Sequence[int]) -> int:
        return self._on_failed("DELETE FROM films", films)

    def _on_failed(self, statement: str, films: Sequence[int]) -> int:
        with self._database.transaction() as db:
            failed = [row["id"] for row in db.execute("SELECT id FROM films WHERE failed")]
            if others := set(films) - set(failed):
                raise LungateError(
                    f"only failed films can be changed, and {', '.join(map(str, sorted(others)))} has not failed"
                )
            db.executemany(f"{statement} WHERE id = ?", [[film] for film in films or failed])
            return len(films or failed)

    def rows(self, *, everything: bool) -> list[dict[str, Any]]:
        columns = "id, iif(failed, 'failed', state) AS state, received, tries, instance_uid, study_uid, error, result"
        with self._database.transaction() as db:
            rows = db.execute(f"SELECT {columns} FROM films WHERE ? OR {_OPEN} ORDER BY id", [everything]).fetchall()
        return [dict(row) | {"result": json.loads(row["result"] or "null")} for row in rows]

    def backlog(self) -> tuple[dict[str, int], float]:
        """How many films are in each unfinished state, and the age of the oldest that is still being tried."""
        with self._database.transaction() as db:
            query = f"SELECT iif(failed, 'failed', state), count(*), min(received) FROM films WHERE {_OPEN} GROUP BY 1"
            rows = db.execute(query).fetchall()
        counts = {"received": 0, "screened": 0, "failed": 0} | {row[0]: row[1] for row in rows}
        return counts, max((time.time() - row[2] for row in rows if row[0] != "failed"), default=0)
