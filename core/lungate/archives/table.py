"""A table of results while a run adds to it. The file itself is only ever replaced, in one step, by a whole one."""

import os
import shutil
import sqlite3
import stat
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from lungate.archives import formats
from lungate.archives.journal import Journal
from lungate.archives.rows import IDENTIFIERS, Layout, Row
from lungate.errors import LungateError
from lungate.files import sync_folder


def work_folder(table: Path) -> Path:
    return table.with_name(f"{table.name}.unfinished")


@contextmanager
def open_table(path: Path, layout: Layout) -> Iterator[OpenTable]:
    """With the rows of any earlier run, finished or not."""
    folder = work_folder(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    try:
        with closing(Journal(folder / "journal.db")) as journal:
            table = OpenTable(path, layout, journal)
            is_spent = journal.is_empty()  # then a run that cannot start leaves nothing behind
            try:
                table.take_over()
                yield table
                is_spent = table.is_written
            except BaseException:
                is_spent = is_spent and not table.has_new_rows
                raise
            finally:
                if is_spent:
                    shutil.rmtree(folder, ignore_errors=True)  # under the lock, so that it is no other run's
        if is_spent:
            _remove_if_empty(folder)
    except sqlite3.Error as error:
        raise _explain(error, path) from error


class OpenTable:
    def __init__(self, path: Path, layout: Layout, journal: Journal) -> None:
        self.journal = journal
        self.has_new_rows = self.is_written = False
        self._path, self._layout = path, layout
        self._suffix = path.suffix.lower()
        self._found = _version(path)

    def take_over(self) -> None:
        begun = self.journal.bind(asdict(self._layout))
        self._check_release(work_folder(self._path), begun["release"], begun["release_digest"])
        self._check_identifiers(work_folder(self._path), begun["identifiers"])
        if self._found and self._path.stat().st_size:
            self._read_earlier_rows()

    def add(self, row: Row) -> None:
        self.journal.add(row)
        self.has_new_rows = True

    def write(self) -> None:
        draft = work_folder(self._path) / f"draft{self._suffix}"
        try:
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                formats.write(file, self._suffix, self._layout.columns, self.journal.rows())
                file.flush()
                os.fsync(file.fileno())
            if _version(self._path) != self._found:
                raise LungateError(
                    f"{self._path} was changed during this run, so it was left alone. "
                    "Move it away, and run the command again: no result is lost"
                )
            if self._found:
                draft.chmod(stat.S_IMODE(self._path.stat().st_mode))
            draft.replace(self._path)
            sync_folder(self._path.parent)
        except OSError as error:
            advice = "Make room, or close any program that has it open, and run the command again: no result is lost"
            raise LungateError(f"{self._path} cannot be written: {error.strerror}. {advice}") from error
        finally:
            draft.unlink(missing_ok=True)
        self.is_written = True

    def _read_earlier_rows(self) -> None:
        with self._path.open("rb") as file:
            try:
                columns, rows = formats.read(file, self._suffix, self._layout.columns)
                self.journal.add_earlier(self._checked(columns, rows))
            except (ValueError, KeyError, OSError) as error:
                raise LungateError(
                    f"{self._path} is not a table of results as this command writes them, so it was left alone. "
                    "If another program has saved it, move it away or choose another --out"
                ) from error

    def _checked(self, columns: list[str], rows: Iterable[Row]) -> Iterator[Row]:
        """The release comes first, since another release may have other columns too."""
        is_ours = columns == list(self._layout.columns)
        for row in rows:
            self._check_release(self._path, row["release"], row["release_digest"])
            if not is_ours:
                self._check_identifiers(self._path, IDENTIFIERS[0] in columns)
                break
            yield row
        if not is_ours:
            raise ValueError("other columns")

    def _check_release(self, where: Path, name: str, digest: str) -> None:
        if digest == self._layout.release_digest:
            return
        other = f"another release called {name}" if name == self._layout.release else f"release {name}"
        raise LungateError(
            f"{where} holds the results of {other}, and this run is of {self._layout.release}. "
            "Go on with that release, or choose another --out"
        )

    def _check_identifiers(self, where: Path, has_them: bool) -> None:
        if has_them != self._layout.identifiers:
            how = "with" if has_them else "without"
            raise LungateError(f"{where} was begun {how} --identifiers. Go on {how} it, or choose another --out")


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns


def _remove_if_empty(folder: Path) -> None:
    """A network drive keeps a deleted file, and so its folder, until the file is closed."""
    with suppress(OSError):
        folder.rmdir()


def _explain(error: sqlite3.Error, table: Path) -> LungateError:
    kind, folder = getattr(error, "sqlite_errorcode", 0) & 0xFF, work_folder(table)
    if kind == sqlite3.SQLITE_BUSY:
        return LungateError(f"another run is writing {table}. Wait for it, or choose another --out")
    if kind in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return LungateError(f"{folder} is damaged. Delete it, and run the command again")
    return LungateError(f"{folder} cannot be written: {error}. Make room, and run the command again to go on")
