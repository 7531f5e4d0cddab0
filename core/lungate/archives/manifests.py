"""The films that a manifest lists, each with its patient's age."""

import logging
import threading
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from lungate.archives import stores, zips
from lungate.archives.entries import Entry
from lungate.errors import LungateError
from lungate.parallel import in_order
from lungate.plurals import counted
from lungate.results.reasons import Refusal
from lungate.tables.manifest import SUFFIXES, ListedFilm, read_manifest
from lungate.tables.options import TableOptions

log = logging.getLogger(__name__)

_LOOKUPS_AT_ONCE = 16  # in a store, where each takes a round trip


def is_manifest(source: str) -> bool:
    return stores.public_name(source).lower().endswith(SUFFIXES)


def entries_in(source: str, options: TableOptions) -> Iterator[Entry]:
    """A film that is not there is an entry too, which says so. If none is there, the paths were misunderstood."""
    name = stores.public_name(source)
    try:
        manifest = read_manifest(name, stores.read(source), options)
    except Refusal as refusal:
        raise LungateError(f"{name} cannot be read, because {refusal.words}") from refusal
    log.info("\n  ".join([f"{name} lists {counted(len(manifest.films), 'film')}.", *manifest.account]))

    finder = _Finder()
    if stores.is_url(manifest.films[0].path):
        entries = in_order(finder.find, manifest.films, _LOOKUPS_AT_ONCE)
    else:
        entries = map(finder.find, manifest.films)
    missing: list[Entry] = []
    for entry in entries:
        if entry.version:
            yield from chain(missing, [entry], entries)
            return
        missing.append(entry)
    advice = "Say where they are with --root FOLDER, or --root OLD=FOLDER"
    raise LungateError(f"none of the films in {name} was found. The first was sought at {missing[0].file}. {advice}")


class _Finder:
    """It reads each zip's directory once, however many of its films are listed."""

    def __init__(self) -> None:
        self._is_zip_file = lru_cache(1024)(zips.is_zip_file)
        self._zips: dict[str, dict[str, Entry]] = {}
        self._lock = threading.Lock()

    def find(self, film: ListedFilm) -> Entry:
        path = stores.absolute(film.path)
        if archive := zips.zip_around(path, self._is_zip_file):
            entry = self._in_zip(archive, path)
        else:
            entry = stores.file_entry(path)
        return entry._replace(age=film.age)

    def _in_zip(self, archive: str, path: str) -> Entry:
        with self._lock:
            if archive not in self._zips:
                found = zips.entries_in(stores.file_entry(archive), wanted=lambda _: True)
                self._zips[archive] = {entry.file: entry for entry in found}
        members, name = self._zips[archive], stores.public_name(path)
        if name in members:
            return members[name]
        if refused := members.get(stores.public_name(archive)):  # the zip could not be listed, and this says why
            return refused._replace(file=name)
        return Entry(name, path).refused(zips.no_such_member())
