"""The SQLite files of the PACS bridge and the web page."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from lungate.errors import LungateError


class Database:
    """A SQLite file that only its owner can read. Migration N takes it from version N to N + 1."""

    def __init__(self, file: Path, migrations: Sequence[Sequence[str]], *, create: bool) -> None:
        self.file = file
        if not (create or file.exists()):
            raise LungateError(f"there is no {file}: name the folder with --state, before the sub-command")
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(file, os.O_CREAT | os.O_RDWR, 0o600))
        with self.transaction() as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > len(migrations):
                raise LungateError(f"{file} has a newer format: upgrade Lungate")
            for number, statements in enumerate(migrations[version:], version + 1):
                for statement in (*statements, f"PRAGMA user_version = {number}"):
                    connection.execute(statement)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """On disk when it ends. What it deletes is overwritten."""
        with closing(sqlite3.connect(self.file, timeout=60, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON")
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection
