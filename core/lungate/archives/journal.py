"""The rows of a table that is not finished, in SQLite. A film has one row or none, wherever a run is killed."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lungate.archives.entries import Entry, as_text
from lungate.archives.rows import Row
from lungate.errors import LungateError

FORMAT = 1

_SCHEMA = f"""
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS rows (
        file TEXT PRIMARY KEY, input_digest TEXT NOT NULL, outcome TEXT NOT NULL, reason_code TEXT, cells TEXT NOT NULL
    );
    CREATE TABLE IF NOT EXISTS layout (fields TEXT NOT NULL);
    -- What this run found in its sources.
    DROP TABLE IF EXISTS listed;
    CREATE TABLE listed (position INTEGER PRIMARY KEY, file TEXT UNIQUE, input_digest TEXT, age REAL, entry TEXT);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
# A fault that may lie with the machine or the file's permissions is worth another try.
_PENDING = """
    FROM listed LEFT JOIN rows USING (file)
    WHERE (rows.input_digest IS NOT listed.input_digest OR rows.reason_code IN ('unreadable_file', 'decoder_failed'))
"""
_PAGE = 1000


class Journal:
    """Holds a lock until it is closed, or the process ends. Its methods raise `sqlite3.Error`."""

    def __init__(self, file: Path) -> None:
        self._db = sqlite3.connect(file, timeout=0)
        try:
            # With this lock, a write-ahead log needs no shared memory, and so works on a network drive too.
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise LungateError(f"{file.parent} has a newer format: upgrade Lungate")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")  # a power cut costs only the last rows, which are made anew
            self._db.executescript(_SCHEMA)
        except BaseException:
            self._db.close()
            raise

    def list_entries(self, entries: Iterable[Entry]) -> int:
        """Returns how many there are. A file that several sources hold counts once, with the age that any gives it."""
        with self._db:
            for entry in entries:
                values = as_text(entry.file), entry.input_digest, entry.age, entry.to_json()
                is_new = self._db.execute("INSERT OR IGNORE INTO listed VALUES (NULL, ?, ?, ?, ?)", values).rowcount
                if not is_new and entry.age is not None:
                    (age,) = self._db.execute("SELECT age FROM listed WHERE file = ?", values[:1]).fetchone()
                    if age not in (None, entry.age):
                        raise LungateError(f"{values[0]} is given two ages: correct the one that is wrong")
                    self._db.execute("REPLACE INTO listed VALUES (NULL, ?, ?, ?, ?)", values)
        return self._db.execute("SELECT count(*) FROM listed").fetchone()[0]

    def forget_errors_in(self, source: str) -> None:
        """Of files that it no longer lists, such as a damaged zip that has been replaced by a whole one."""
        with self._db:
            self._db.execute(
                """DELETE FROM rows WHERE outcome = 'error' AND substr(file || '/', 1, length(?1)) = ?1
                AND file NOT IN (SELECT file FROM listed)""",
                [as_text(source).rstrip("/") + "/"],
            )

    def count_pending(self) -> int:
        return self._db.execute(f"SELECT count(*) {_PENDING}").fetchone()[0]

    def count_unlisted(self) -> int:
        return self._db.execute("SELECT count(*) FROM rows WHERE file NOT IN (SELECT file FROM listed)").fetchone()[0]

    def count_listed_errors(self) -> int:
        query = "SELECT count(*) FROM rows JOIN listed USING (file) WHERE outcome = 'error'"
        return self._db.execute(query).fetchone()[0]

    def pending(self) -> Iterator[Entry]:
        query = f"SELECT position, entry {_PENDING} AND position > ? ORDER BY position LIMIT {_PAGE}"
        position = 0
        while page := self._db.execute(query, [position]).fetchall():
            position = page[-1][0]
            yield from (Entry.from_json(entry) for _, entry in page)

    def add(self, row: Row) -> None:
        with self._db:
            self._db.execute("INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?)", _values(row))

    def add_earlier(self, rows: Iterable[Row]) -> None:
        """All or none. They give way to the rows that are here already."""
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO rows VALUES (?, ?, ?, ?, ?)", map(_values, rows))

    def rows(self) -> Iterator[Row]:
        """In order of name, so that a table does not depend on how it came about."""
        for (cells,) in self._db.execute("SELECT cells FROM rows ORDER BY file"):
            yield json.loads(cells)

    def outcomes(self) -> Counter[tuple[str, str | None]]:
        """The number of rows with each outcome and reason."""
        counts = self._db.execute("SELECT outcome, reason_code, count(*) FROM rows GROUP BY 1, 2")
        return Counter({(outcome, reason): count for outcome, reason, count in counts})

    def bind(self, layout: dict[str, Any]) -> dict[str, Any]:
        """The layout of the rows that are here. If there are none, it is this one from now on."""
        with self._db:
            if self.is_empty():
                self._db.execute("DELETE FROM layout")
                self._db.execute("INSERT INTO layout VALUES (?)", [json.dumps(layout)])
        return json.loads(self._db.execute("SELECT fields FROM layout").fetchone()[0])

    def is_empty(self) -> bool:
        return self._db.execute("SELECT 1 FROM rows LIMIT 1").fetchone() is None

    def close(self) -> None:
        self._db.close()


def _values(row: Row) -> tuple[str | None, ...]:
    return row["file"], row["input_digest"], row["outcome"], row.get("reason_code"), json.dumps(row)
