"""Finding films, and getting their bytes."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from lungate.limits import MAX_BYTES, check_bytes
from lungate.results.reasons import Reason, Refusal

if TYPE_CHECKING:
    from pydicom import Dataset

    from lungate.arrays import Array

type FilmSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Dataset | Array

# What lies beside films in an export or on a disc. DICOM files have any name, so everything else is tried.
_NOT_FILMS = {".csv", ".tsv", ".txt", ".md", ".json", ".xml", ".html", ".htm", ".ini", ".inf", ".db", ".exe", ".dll"}


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.upper() == "__MACOSX"


def may_be_film(name: str) -> bool:
    return name.upper() != "DICOMDIR" and os.path.splitext(name)[1].lower() not in _NOT_FILMS  # noqa: PTH122


def films_in(folder: Path) -> Iterator[Path]:
    """Those of `files_in` that may be films."""
    return (path for path in files_in(folder) if path == folder or may_be_film(path.name))


def files_in(folder: Path) -> Iterator[Path]:
    """Every file below a folder that is not hidden, in order of name.

    What cannot be listed or examined is yielded too, so that reading it reports the cause.
    """
    seen = set()

    def walk(here: Path) -> Iterator[Path]:
        if (real := os.path.realpath(here)) in seen:  # a link back up the tree
            return
        seen.add(real)
        try:
            with os.scandir(here) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield here
            return
        for entry in entries:
            if is_hidden(entry.name):
                continue
            path = here / entry.name
            try:
                is_folder = entry.is_dir()
                is_special = not is_folder and not entry.is_file() and path.exists()  # opening a pipe would block
            except OSError:
                is_folder, is_special = False, False
            if is_folder:
                yield from walk(path)
            elif not is_special:
                yield path

    return walk(folder)


def read_film(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            check_bytes(size)
            return file.read(size or MAX_BYTES + 1)  # a pipe has no size
    except OSError as error:
        raise Refusal(Reason.UNREADABLE_FILE, f"the file cannot be opened: {error.strerror}") from error


def film_bytes(film: FilmSource) -> bytes | memoryview:
    """The file that a film is, or would be if it were saved. Raises `Refusal` for a path that cannot be read."""
    if isinstance(film, bytes):
        return film
    if isinstance(film, memoryview) and film.c_contiguous and film.nbytes:
        return film.cast("B")
    if isinstance(film, bytearray | memoryview):
        return bytes(film)
    if isinstance(film, str | os.PathLike):
        return read_film(Path(film))
    from lungate.imaging.encode import encode  # most callers need neither NumPy nor pydicom

    return encode(film)
