"""Checksums, and writing a file so that no reader sees half of it."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_atomically(path: Path, data: bytes, *, mode: int = 0o666, durable: bool = True) -> None:
    """Replace a file in one step. A durable write also outlasts a power cut."""
    with _draft(path, data, mode, durable) as draft:
        draft.replace(path)
    if durable:
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make a new name in it outlast a power cut."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def write_new(path: Path, data: bytes, *, mode: int) -> bool:
    """Create a file in one step. Returns False, and leaves it alone, if there is one already."""
    if os.path.lexists(path):
        return False
    with _draft(path, data, mode, durable=False) as draft:
        try:
            _link(draft, path, mode)
        except FileExistsError:  # another process was quicker
            return False
    return True


def _link(draft: Path, path: Path, mode: int) -> None:
    try:
        path.hardlink_to(draft)
    except OSError:  # FAT and many network drives have no links
        path.touch(mode, exist_ok=False)
        draft.replace(path)


@contextmanager
def _draft(path: Path, data: bytes, mode: int, durable: bool) -> Iterator[Path]:
    """A hidden file beside `path` that holds the data, and is gone afterwards."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        yield draft
    except OSError as error:  # it names the draft, or for a full disk no file at all
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()
