"""The SQLite files of the PACS bridge and the web page.

SQLite copies whatever it deletes into a journal file first. By default it makes that file for each transaction and then
unlinks it, so a deletion fails on a full disk, and the deleted bytes stay in the disk's free blocks. Here the journal
is kept. That lets us set aside its room ahead of time, and overwrite it afterwards.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from lungate.errors import LungateError

_PRAGMAS = """
    PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = -1; PRAGMA synchronous = EXTRA;
    PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY
"""
_ZEROS = bytes(2**16)


class Database:
    """A SQLite file that only its owner can read. Migration N takes it from version N to N + 1."""

    def __init__(self, file: Path, migrations: Sequence[Sequence[str]], *, create: bool) -> None:
        self.file = file
        self._journal = file.with_name(f"{file.name}-journal")
        if not file.exists():
            if not create:
                raise LungateError(f"there is no {file}: name the folder with --state, before the sub-command")
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.touch(0o600)
        try:
            self.erase_journal()  # a crash may have come between a deletion and its erasure
            reserved = self._journal.stat().st_size if self._journal.exists() else 0
            if self._migrate(migrations):
                self.erase_journal(shrink_to=reserved)  # or every later erasure would read all that it has grown to
        except sqlite3.Error as error:
            raise LungateError(f"{file} cannot be opened: {error}") from error

    def _migrate(self, migrations: Sequence[Sequence[str]]) -> bool:
        """Whether there was anything to do."""
        with self.transaction(foreign_keys=False) as connection:  # or rebuilding a table would delete its dependants
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > len(migrations):
                raise LungateError(f"{self.file} has a newer format: upgrade Lungate")
            for number, statements in enumerate(migrations[version:], version + 1):
                for statement in (*statements, f"PRAGMA user_version = {number}"):
                    connection.execute(statement)
        return version < len(migrations)

    @contextmanager
    def transaction(self, *, foreign_keys: bool = True) -> Iterator[sqlite3.Connection]:
        """It is on disk when it ends. What it deletes is gone from the database, but not yet from the journal."""
        with closing(sqlite3.connect(self.file, timeout=60, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            connection.executescript(f"{_PRAGMAS}; PRAGMA foreign_keys = {foreign_keys}")
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection

    def erase_journal(self, *, shrink_to: int | None = None) -> None:
        """Overwrite the last copy of what has been deleted."""
        with ExitStack() as stack:
            try:  # before connecting, since SQLite unlinks the journal when it recovers from a crash
                journal = stack.enter_context(self._journal.open("r+b", buffering=0))
            except FileNotFoundError:
                return
            with self.transaction():  # its lock keeps every writer out of the journal
                _overwrite(journal)
                if shrink_to is not None:
                    journal.truncate(shrink_to)

    def reserve_journal(self, size: int) -> None:
        """Set aside the disk space that it will take to delete `size` bytes."""
        needed = size + size // 50 + 2**17  # each page has a header, and the tables' own pages change too
        with self.transaction():
            self._journal.touch(0o600)
            with self._journal.open("ab", buffering=0) as journal:
                before = journal.tell()
                try:
                    while journal.tell() < needed:
                        journal.write(_ZEROS)
                except OSError:
                    journal.truncate(before)
                    raise


def insert(connection: sqlite3.Connection, table: str, row: Mapping[str, object]) -> int:
    """Gives the new row's id. The names of the table and the columns must be our own."""
    statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return connection.execute(statement, list(row.values())).lastrowid or 0


def _overwrite(file: BinaryIO) -> None:
    while block := file.read(len(_ZEROS)):
        zeros = _ZEROS[: len(block)]
        if block != zeros:
            file.seek(-len(block), os.SEEK_CUR)
            file.write(zeros)
    os.fsync(file.fileno())
