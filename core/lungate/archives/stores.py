"""Files on this machine, and in any store that fsspec can reach."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from lungate.archives.entries import Entry
from lungate.errors import LungateError
from lungate.imaging.sources import files_in, read_film
from lungate.limits import check_bytes
from lungate.results.reasons import Reason, Refusal

_READ_AHEAD = 2**18  # a zip member's header and a small film come in one request
_VERSION_KEYS = "ETag", "etag", "mtime", "LastModified", "last_modified", "modify"  # stores differ in which they give


class StoreError(LungateError):
    """A store failed, which says nothing about any film in it."""


def is_url(source: str) -> bool:
    return re.match(r"[a-zA-Z][\w+.-]+://", source) is not None


def absolute(source: str) -> str:
    return source if is_url(source) else os.path.abspath(source)  # noqa: PTH100


def public_name(source: str) -> str:
    """A URL without its password, or the signature in its query."""
    if not is_url(source):
        return source
    name = re.sub(r"(?<=://)[^/]*:[^/]*@", "", source, count=1)
    return name.partition("?")[0] if name.startswith("http") else name


def is_folder(source: str) -> bool:
    if not is_url(source):
        return os.path.isdir(source)  # noqa: PTH112 (pathlib raises for a path that may not be searched)
    with _store(source) as (store, path):
        return store.info(path)["type"] == "directory"


def is_file(source: str) -> bool:
    """A pipe is none, since it can be read only once."""
    if not is_url(source):
        return os.path.isfile(source)  # noqa: PTH113
    with _store(source) as (store, path):
        return store.isfile(path)


def file_entry(source: str) -> Entry:
    if not is_url(source):
        return _local_entry(source)
    with _store(source) as (store, path):
        try:
            return _remote_entry(source, store.info(path))
        except (FileNotFoundError, PermissionError) as error:
            return Entry(public_name(source), source).refused(_cannot_open(error))


def entries_below(folder: str) -> Iterator[tuple[str, Entry]]:
    """Each file at any depth, after its path from that folder."""
    if not is_url(folder):
        root = Path(folder)
        for file in files_in(root):
            parts = file.parts[len(root.parts) :]
            yield "/".join(parts), _local_entry(os.path.join(folder, *parts))  # noqa: PTH118 (pathlib tidies names)
        return
    with _store(folder) as (store, path):
        found = store.find(path, detail=True)
    for name, details in found.items():
        if details["type"] == "file" and not name.endswith("/"):  # S3's consoles make an empty object for a folder
            relative = name.removeprefix(path).lstrip("/")
            yield relative, _remote_entry(f"{folder.rstrip('/')}/{relative}", details)


@contextmanager
def opened(url: str) -> Iterator[BinaryIO]:
    """Raises `Refusal` if the fault is the file's, and `StoreError` if it is the store's."""
    if is_url(url):
        with _store(url) as (store, path):
            try:
                file = store.open(path, "rb", block_size=_READ_AHEAD)
            except (FileNotFoundError, PermissionError) as error:
                raise _cannot_open(error) from error
        with file:
            yield _RemoteFile(file, url)  # type: ignore[misc]
        return
    try:
        file = Path(url).open("rb")  # noqa: SIM115
    except OSError as error:
        raise _cannot_open(error) from error
    with file:
        yield file


def read(url: str) -> bytes:
    if not is_url(url):
        return read_film(Path(url))
    with opened(url) as file:
        size = file.seek(0, os.SEEK_END)
        check_bytes(size)
        file.seek(0)
        return file.read(size)


class _RemoteFile:
    """Keeps a failure of the network apart from the errors that a damaged file causes."""

    def __init__(self, file: BinaryIO, url: str) -> None:
        self._file, self._url = file, url
        self.tell, self.seekable = file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        with _blaming_the_store(self._url):
            return self._file.read(size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return self._file.seek(offset, whence)
        except ValueError as error:  # before the start, where zipfile expects what a local file raises
            raise OSError(*error.args) from error


@contextmanager
def _store(url: str) -> Iterator[tuple[Any, str]]:
    import fsspec

    with _blaming_the_store(url):
        yield fsspec.core.url_to_fs(url, use_listings_cache=False)


@contextmanager
def _blaming_the_store(url: str) -> Iterator[None]:
    """Only the kind of error is told, since its text may quote a password or a patient's folder."""
    store = "/".join(public_name(url).split("/")[:3])
    try:
        yield
    except Refusal:
        raise
    except ImportError as error:
        raise StoreError(f"reading from {store} needs another package: {error}") from error
    except FileNotFoundError as error:
        raise StoreError(f"{store} has no such file or folder") from error
    except PermissionError as error:
        raise StoreError(f"{store} refused access: check the credentials") from error
    except Exception as error:  # each store's library has errors of its own
        advice = "check the address, the credentials and the network"
        raise StoreError(f"{store} cannot be read ({type(error).__name__}): {advice}") from error


def _local_entry(path: str) -> Entry:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        return Entry(path, path).refused(_cannot_open(error))
    return Entry(path, path, f"{status.st_size} {status.st_mtime_ns}")


def _remote_entry(url: str, details: dict[str, Any]) -> Entry:
    changed = next((details[key] for key in _VERSION_KEYS if key in details), "")
    return Entry(public_name(url), url, f"{details['size']} {changed}")


def _cannot_open(error: OSError) -> Refusal:
    cause = error.strerror or ("Permission denied" if isinstance(error, PermissionError) else "No such file")
    return Refusal(Reason.UNREADABLE_FILE, f"the file cannot be opened: {cause}")
