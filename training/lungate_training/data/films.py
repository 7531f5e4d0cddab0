"""Labelled films, decoded once and split by patient."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from lungate.archives.headers import header_cells, silence_pydicom
from lungate.archives.reading import Reader
from lungate.arrays import Array
from lungate.imaging.decode import decode
from lungate.imaging.geometry import resize
from lungate.imaging.image import SIZE, GreyImage
from lungate.imaging.pool import Decoders
from lungate.imaging.sources import read_film
from lungate.machine import cores
from lungate.progress import track
from lungate.results.reasons import Outcome, Refusal
from lungate.tables.ages import age_on
from lungate.tables.options import AS_IT_COMES, TableOptions
from lungate.tables.problems import DataError
from lungate_training.data import cache, decoded
from lungate_training.data.account import Account
from lungate_training.data.classes import NO_CLASSES, Classes
from lungate_training.data.opacity import OpacityLabels
from lungate_training.data.row import ADULT_AGE, SCANNER, Row, patient_key
from lungate_training.data.rows import read_rows

SYNTHETIC = ".synthetic"  # in a made-up film's name, so that it is never calibrated or tested on
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Film(Row):
    entry: Path
    digest: str = ""  # of the pixels
    fingerprint: bytes = b""  # see `lungate.imaging.fingerprints`. A refused film has none
    refusal: Refusal | None = None  # why its tags or size already rule out a score
    original: Film | None = None  # the real film that a synthetic one was made from

    def image(self, sizes: Sequence[tuple[int, int]] = ()) -> GreyImage:
        """As `decode` gives it, but from the cache."""
        arrays = cache.read(self.entry) or decoded.store(self.entry, self.decode())
        image = decoded.image_of(arrays)
        for size in sizes:
            image.resized[size] = self._resized(size)
        return image

    def decode(self, sizes: Sequence[tuple[int, int]] = ()) -> GreyImage:
        """The file has been decoded safely once, so this process may do so again."""
        with closing(Reader()) as reader:
            return decode(self.read(reader), sizes=sizes)

    def read(self, reader: Reader) -> bytes:
        return reader.read(self.listed) if self.listed else read_film(self.path)

    def _resized(self, size: tuple[int, int]) -> Array:
        entry = self.entry.with_suffix(f".{size[0]}x{size[1]}")
        if arrays := cache.read(entry):
            return cache.from_levels(arrays["pixels"])
        levels = cache.to_levels(self.decode([size]).resized[size])
        cache.write(entry, pixels=levels)
        return cache.from_levels(levels)

    def whole_mask(self) -> Array:
        """The drawn lungs over the whole picture, whether saved as 0 and 1 or as black and white."""
        assert self.mask
        levels = np.asarray(Image.open(self.mask).convert("L"))
        return levels > levels.max() / 2

    def lungs(self, picture: GreyImage) -> Array:
        """The drawn lungs over `picture.pixels`."""
        whole = self.whole_mask()
        return resize(whole[picture.window(whole.shape)], (SIZE, SIZE))

    @property
    def group(self) -> str:
        """Films of one group are not independent."""
        return self.patient or self.digest or str(self.path)


def patient_hash(patient: str) -> float:
    """A patient's fixed place between 0 and 1. It depends on nobody else, so splits stay put as data grows."""
    return int.from_bytes(hashlib.sha256(patient_key(patient).encode()).digest()[:8]) / 2**64


def split_of(patient: str) -> str:
    place = patient_hash(patient)
    return "train" if place < 0.7 else "validation" if place < 0.85 else "test"


def load_films(
    origin: Path,
    reading: TableOptions = AS_IT_COMES,
    *,
    findings: Sequence[str] = (),
    classes: Classes = NO_CLASSES,
    by: Sequence[str] = (),
    synthetic: bool = False,
    account: Account | None = None,
) -> list[Film]:
    """Read a manifest or class folders. Raises one `DataError` that lists every bad row.

    `findings` names further columns to read into `Film.findings`. With any, films need no label. `by` names
    columns to keep in `Film.columns`. How the data was understood is logged, and kept in `account`.
    """
    account = account or Account()
    rows, problems = read_rows(origin, findings, reading=reading, classes=classes, by=by, account=account)
    mixed_up = "`lungate synthesise` did not make it" if synthetic else "it is synthetic, and for --synthetic alone"
    problems += [f"{row.where}: {mixed_up}" for row in rows if (SYNTHETIC in row.path.name) != synthetic]
    problems += [f"{row.where}: the file cannot be opened" for row in rows if not _is_there(row)]
    films = []
    for film in _decode([row for row in rows if _is_there(row)]):
        is_unreadable = film.refusal and film.refusal.reason.outcome is Outcome.ERROR
        if is_unreadable and film.study:  # no row names this file, so there is none to put right
            account.leave_out("film", "that cannot be read", film.file)
            continue
        if is_unreadable:
            problems.append(f"{film.where}: {film.refusal}")
        elif film.mask and not _is_picture(film.mask):
            problems.append(f"{film.where}: the mask is no picture")
        films.append(film)
    if SCANNER in by and not problems:
        films = _with_scanners(films)
    films = [replace(film, split="train") for film in films] if synthetic else _split(origin, films, problems)
    if problems or not films:
        in_order = sorted(problems, key=lambda problem: (len(where := problem.split(":")[0]), where))
        raise DataError(origin, in_order or ["it holds no films", *account.left_out_sentences()])
    account.tell(origin, films)
    return films


def _is_there(row: Row) -> bool:
    return row.listed is not None or row.path.is_file()


def _with_scanners(films: Sequence[Film]) -> list[Film]:
    """From the DICOM headers, where no table gave them."""

    def with_scanner(film: Film) -> Film:
        if SCANNER in film.columns:
            return film
        scanner = header_cells(film.read(reader), identifiers=False).get("scanner", "")
        return replace(film, columns=film.columns | {SCANNER: scanner})

    silence_pydicom()
    with closing(Reader()) as reader:
        return [with_scanner(film) for film in track(films, "Reading headers", len(films))]


def _decode(rows: Sequence[Row]) -> list[Film]:
    """Decode, in processes that may crash, each film that has no sound entry in the cache."""
    folder, decoder = cache.cache_folder(), decoded.decoder_key()
    films, missing = {}, []
    for row in rows:
        film = Film(**vars(row), entry=decoded.entry_for(folder, decoder, row))
        if arrays := cache.read(film.entry):
            films[row.where] = _identify(film, decoded.identity_of(arrays))
        else:
            missing.append(film)

    def fill(film: Film) -> Film:
        try:
            image = decoders.decode(film.read(reader))
        except Refusal as refusal:
            return replace(film, refusal=Refusal(*refusal.args))
        return _identify(film, decoded.identity_of(decoded.store(film.entry, image)))

    if missing:
        with closing(Reader()) as reader, Decoders(cores()) as decoders, ThreadPoolExecutor(cores()) as threads:
            films |= {film.where: film for film in track(threads.map(fill, missing), "Decoding", len(missing))}
    return [films[row.where] for row in rows]


def _identify(film: Film, identity: decoded.Identity) -> Film:
    """Fill in from the DICOM tags what the manifest leaves out."""
    tags = identity.tags
    day = tags.acquisition.time.date() if tags.acquisition.time else film.date
    age = film.age
    if age is None and film.born and day:
        age = age_on(day, film.born)
    if age is None:
        age = tags.age
    if age is None and film.born:
        age = age_on(None, film.born)
    return replace(
        film,
        digest=identity.digest,
        fingerprint=identity.fingerprint,
        patient=film.patient or tags.patient,
        view=film.view or tags.view,
        sex=film.sex or tags.sex,
        age=age,
        date=day,
        child=film.child or (age is not None and age < ADULT_AGE),
    )


def _is_picture(path: Path) -> bool:
    try:
        Image.open(path).close()
    except OSError:
        return False
    return True


def _split(origin: Path, films: list[Film], problems: list[str]) -> list[Film]:
    spelling: dict[float, str] = {}
    films = [
        replace(f, patient=spelling.setdefault(patient_hash(f.patient), f.patient)) if f.patient else f for f in films
    ]
    stated: dict[str, Film] = {}
    for film in films:
        if film.split and (first := stated.setdefault(film.group, film)).split != film.split:
            problems.append(f"{film.where}: its patient is in the {first.split} split on {first.where}")
    anonymous = not any(film.patient for film in films)
    if anonymous and films:
        log.warning("No film in %s names its patient. Its figures are too good if a patient has several.", origin)

    def split(film: Film) -> str:
        if film.group in stated:
            return stated[film.group].split
        # A film of an unknown patient may be any patient's, so it is never tested on.
        return split_of(film.group) if film.patient or anonymous else "train"

    return [replace(film, split=split(film)) for film in films]


def count(films: Sequence[Film]) -> dict[str, dict[str, int]]:
    """Films by source and label."""
    counts: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for film in sorted(films, key=lambda film: (film.source, film.label)):
        counts[film.source][film.label] += 1
    return {source: dict(labels) for source, labels in counts.items()}


def digest(films: Sequence[Film]) -> str:
    """Names a set of films with their labels, whatever their order and place on disk."""
    lines = []
    for film in films:
        findings = "".join(f" {name}={present}" for name, present in sorted(film.findings.items()))
        opacity = "" if film.opacity == OpacityLabels() else f" {astuple(film.opacity)}"
        lines.append(f"{film.digest} {film.label} {film.source} {film.view} {film.child}{findings}{opacity}")
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()
