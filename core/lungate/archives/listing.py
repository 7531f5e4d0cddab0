"""Finding the films in what a user names: files, folders, zips, DICOMDIRs, manifests and URLs."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from lungate.archives import manifests, stores, zips
from lungate.archives.entries import Entry
from lungate.imaging.sources import is_hidden, may_be_film
from lungate.results.reasons import Reason, Refusal
from lungate.tables.options import AS_IT_COMES, TableOptions

# Reports, tables and the viewers that come on discs, beyond what `may_be_film` knows.
_BESIDE_FILMS = """
    .pdf .rtf .doc .docx .xls .xlsx .ods .parquet .hl7 .log .md5 .sha256 .bat .cab .cfg .chm .class .cmd .config .css
    .dylib .hlp .icns .ico .jar .js .lnk .manifest .msi .nib .ocx .plist .properties .sh .so .strings .ttf .url .xsl
"""
_BESIDE_FILMS_SUFFIXES = frozenset(_BESIDE_FILMS.split())


class Listing:
    """`age` is for films that are listed with none. `is_output` tells the command's own files among the films."""

    def __init__(
        self,
        age: float | None = None,
        reading: TableOptions = AS_IT_COMES,
        *,
        is_output: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._age, self._reading, self._is_output = age, reading, is_output
        self.passed_over: Counter[str] = Counter()  # the files that are plainly no films, by their suffix

    def entries(self, source: str) -> Iterator[Entry]:
        for entry in self._find(source):
            yield entry._replace(age=self._age) if entry.age is None else entry

    def _find(self, source: str) -> Iterator[Entry]:
        if archive := zips.zip_around(source):
            yield from self._part_of_zip(archive, source)
        elif stores.is_folder(source):
            yield from self._folder(source)
        elif not stores.is_file(source):
            yield stores.file_entry(source)
        elif _disc_name(posixpath.basename(source)) == "DICOMDIR":
            yield from _dicomdir(source)
        elif manifests.is_manifest(source):
            yield from manifests.entries_in(source, self._reading)
        elif zips.is_zip(entry := stores.file_entry(source)) or _is_nameless_zip(entry):
            yield from zips.entries_in(entry, self._is_wanted)
        else:
            yield entry

    def _folder(self, folder: str) -> Iterator[Entry]:
        for name, entry in stores.entries_below(folder):
            if self._is_output(entry.file) or not self._is_wanted(name):
                continue
            if zips.is_zip(entry):
                yield from zips.entries_in(entry, self._is_wanted)
            else:
                yield entry

    def _part_of_zip(self, archive: str, source: str) -> list[Entry]:
        """So that a name from a table of results can be screened again."""
        name, found = stores.public_name(source), []
        for entry in zips.entries_in(stores.file_entry(archive), self._is_wanted):
            is_inside = f"{entry.file}/".startswith(name.rstrip("/") + "/")
            is_unlisted_zip_around = name.startswith(f"{entry.file}/") and entry.problem
            if is_inside or is_unlisted_zip_around:
                found.append(entry)
        return found or [Entry(name, source).refused(zips.no_such_member())]

    def _is_wanted(self, path: str) -> bool:
        *folders, name = path.split("/")
        if any(is_hidden(part) and part != ".." for part in [*folders, name]) or _disc_name(name) == "DICOMDIR":
            return False
        suffix = posixpath.splitext(name)[1].lower()
        if suffix in _BESIDE_FILMS_SUFFIXES or not may_be_film(name):
            self.passed_over[suffix] += 1
            return False
        return True


def _is_nameless_zip(entry: Entry) -> bool:
    """Downloads often have no suffix. With another suffix, it is more likely an office document."""
    return not Path(entry.file).suffix and zips.starts_like_a_zip(entry.url)


def _dicomdir(source: str) -> Iterator[Entry]:
    """Just the files that it lists as images, and so nothing of the viewer or the previews beside them."""
    from lungate.archives.headers import images_in_dicomdir, silence_pydicom

    silence_pydicom()
    try:
        names = images_in_dicomdir(stores.read(source))
    except Refusal as refusal:
        yield stores.file_entry(source).refused(refusal)
        return
    folder = posixpath.dirname(source) or "."
    present = {_disc_name(name): entry for name, entry in stores.entries_below(folder)}
    missing = Refusal(Reason.UNREADABLE_FILE, "the DICOMDIR lists this file, but it is not there")
    for name in names:
        url = f"{folder}/{name}"
        yield present.get(_disc_name(name)) or Entry(stores.public_name(url), url).refused(missing)


def _disc_name(name: str) -> str:
    """A disc's file system may show IM1 as im1, or as IM1.;1."""
    return name.upper().removesuffix(";1").removesuffix(".")
