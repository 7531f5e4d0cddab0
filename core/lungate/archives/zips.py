"""Listing zips, and the zips inside them, within limits. Nothing is ever unpacked under a name that a zip gives."""

import os
import re
import struct
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

from lungate.archives import stores
from lungate.archives.entries import Entry, Member
from lungate.errors import LungateError
from lungate.limits import check_bytes
from lungate.results.reasons import Reason, Refusal

MAX_EXPANSION = 100  # films shrink to a half or a quarter in a zip
ALWAYS_ALLOWED = 256 * 2**20  # so that a small zip of blank films is no bomb
MAX_DEPTH = 4  # zips, one inside another
_LEAST_COST = 4096  # of a file, in bytes, so that millions of empty ones count too
_CHUNK = 2**20
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # its signature, and the lengths of the name and the extra field after it
_SIGNATURE = b"PK\x03\x04"
_ENCRYPTED = 1  # a flag


def is_zip(entry: Entry) -> bool:
    """By its name, since a look into every file of an archive would take long."""
    return entry.file.lower().endswith(".zip") and not entry.problem


def starts_like_a_zip(url: str) -> bool:
    try:
        with stores.opened(url) as file:
            return file.read(len(_SIGNATURE)) == _SIGNATURE
    except Refusal:
        return False


def is_zip_file(path: str) -> bool:
    return stores.is_file(path) and (path.lower().endswith(".zip") or starts_like_a_zip(path))


def zip_around(path: str, is_zip_file: Callable[[str], bool] = is_zip_file) -> str | None:
    """The zip that a path leads into, as if that were a folder."""
    # A look at each folder of a URL would cost a request, so there the zip must have its suffix.
    ends = r"(?i)(?<=\.zip)/" if stores.is_url(path) else "/"
    for slash in re.finditer(ends, path):
        if is_zip_file(start := path[: slash.start()]):
            return start
    return None


def no_such_member() -> Refusal:
    return Refusal(Reason.UNREADABLE_FILE, "the zip holds no film of this name")


def entries_in(archive: Entry, wanted: Callable[[str], bool]) -> list[Entry]:
    """The files whose names are wanted. A zip that cannot be listed is an entry itself, which says why."""
    try:
        with stores.opened(archive.url) as file:
            allowance = max(ALWAYS_ALLOWED, MAX_EXPANSION * file.seek(0, os.SEEK_END))
            return list(_Walk(wanted, allowance).entries(archive, file))
    except Refusal as refusal:
        return [archive.refused(refusal)]


def read_member(archive: IO[bytes], member: Member) -> bytes:
    check_bytes(member.size)
    with _opened(archive, member) as file:
        return file.read(member.size)  # with no size, it would inflate whatever a lying directory hides


def unpack(archive: IO[bytes], member: Member) -> IO[bytes]:
    """An inner zip, as a file with no name, so that even a kill leaves no film behind."""
    copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (the caller closes it)
    try:
        with _opened(archive, member) as file:
            while chunk := file.read(_CHUNK):
                _write_all(copy, chunk)
    except BaseException:
        copy.close()
        raise
    return copy


def _write_all(file: IO[bytes], data: bytes) -> None:
    try:
        while data:
            data = data[file.write(data) :]
    except OSError as error:
        advice = "make room there, or set TMPDIR to another folder"
        where = tempfile.gettempdir()
        raise LungateError(f"a zip inside a zip cannot be unpacked in {where}: {error.strerror}: {advice}") from error


class _Walk:
    """One zip and all inside it, which share an allowance of bytes."""

    def __init__(self, wanted: Callable[[str], bool], allowance: int) -> None:
        self._wanted, self._allowance = wanted, allowance

    def entries(self, archive: Entry, file: IO[bytes]) -> Iterator[Entry]:
        directory = _directory(file)
        self._allowance -= _LEAST_COST * len(directory)
        infos = [info for info in directory if not _name(info).endswith("/") and self._wanted(_name(info))]
        self._allowance -= sum(info.file_size for info in infos)
        self._check_allowance()
        copies: Counter[str] = Counter()
        for info in infos:
            name = _name(info)
            entry = _entry(archive, name, info)
            is_inner_zip = is_zip(entry)
            copies[name] += 1
            if copies[name] > 1:  # no real name has two slashes
                entry = entry._replace(file=f"{entry.file}//{copies[name]}")
            if is_inner_zip:
                yield from self._inner_entries(entry, file)
            else:
                yield entry

    def _inner_entries(self, archive: Entry, outer: IO[bytes]) -> list[Entry]:
        if len(archive.members) >= MAX_DEPTH:
            return [archive.refused(Refusal(Reason.TOO_LARGE, f"the zip lies inside {MAX_DEPTH} others: unzip those"))]
        try:
            with unpack(outer, archive.members[-1]) as file:
                return list(self.entries(archive, file))
        except Refusal as refusal:
            self._check_allowance()  # which refuses the outermost zip
            return [archive.refused(refusal)]

    def _check_allowance(self) -> None:
        if self._allowance < 0:
            words = f"the zip expands to more than {MAX_EXPANSION} times its size: if you trust it, unzip it first"
            raise Refusal(Reason.TOO_LARGE, words)


def _directory(file: IO[bytes]) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, OSError, OverflowError, ValueError, struct.error) as error:
        raise Refusal(Reason.CORRUPT, "the zip is damaged, cut short, or one part of a split archive") from error


def _name(info: zipfile.ZipInfo) -> str:
    """Some Windows programs write backslashes."""
    name = info.filename.replace("\\", "/")
    parts = [part for part in name.split("/") if part not in ("", ".")]
    return "/".join(parts) + ("/" if name.endswith("/") else "")


def _entry(archive: Entry, name: str, info: zipfile.ZipInfo) -> Entry:
    member = Member(info.header_offset, info.compress_type, info.compress_size, info.file_size, info.CRC)
    entry = Entry(f"{archive.file}/{name}", archive.url, f"{member.size} {member.crc}", (*archive.members, member))
    if info.flag_bits & _ENCRYPTED:
        return entry.refused(Refusal(Reason.UNSUPPORTED_FORMAT, "the file is locked with a password: unzip it first"))
    if member.method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile can bound no other method's output
        words = "the file is zipped with another method than Deflate: unzip it first"
        return entry.refused(Refusal(Reason.UNSUPPORTED_FORMAT, words))
    return entry


@contextmanager
def _opened(archive: IO[bytes], member: Member) -> Iterator[IO[bytes]]:
    """`ZipFile.open` would need the whole directory in memory, and a lock that all threads share."""
    info = zipfile.ZipInfo()
    _, info.compress_type, info.compress_size, info.file_size, info.CRC = member
    try:
        archive.seek(member.offset)
        signature, name_length, extra_length = _LOCAL_HEADER.unpack(archive.read(_LOCAL_HEADER.size))
        if signature != _SIGNATURE:
            raise zipfile.BadZipFile
        archive.seek(name_length + extra_length, os.SEEK_CUR)
        with zipfile.ZipExtFile(archive, "r", info) as file:
            yield file  # type: ignore[misc]
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OverflowError, ValueError) as error:
        raise Refusal(Reason.CORRUPT, "the file is damaged inside its zip") from error
    except OSError as error:
        raise Refusal(Reason.UNREADABLE_FILE, "the file cannot be read from its zip") from error
