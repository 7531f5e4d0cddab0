"""Labelled films, decoded once and split by patient."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from lungate.arrays import Array
from lungate.imaging.decode import decode
from lungate.imaging.fingerprints import fingerprint
from lungate.imaging.geometry import resize
from lungate.imaging.image import SIZE, GreyImage
from lungate.imaging.pool import Decoders
from lungate.imaging.sources import read_film
from lungate.machine import cores
from lungate.progress import track
from lungate.results.reasons import Outcome, Refusal
from lungate_training.data import cache
from lungate_training.data.rows import DataError, Row, read_rows

ADULT_AGE = 18
SYNTHETIC = ".synthetic"  # in a made-up film's name, so that it is never calibrated or tested on
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Film(Row):
    entry: Path
    digest: str = ""  # of the pixels
    refusal: Refusal | None = None  # why its tags or size already rule out a score

    def image(self, sizes: Sequence[tuple[int, int]] = ()) -> GreyImage:
        """As `decode` gives it."""
        image = cache.load(self.entry)
        for rows, columns in sizes:
            if not (entry := self.entry.with_suffix(f".{rows}x{columns}")).exists():
                decoded = decode(read_film(self.path), sizes=[(rows, columns)])  # it has been decoded safely once
                cache.fill(entry, replace(decoded, pixels=decoded.resized[rows, columns]))
            image.resized[rows, columns] = cache.load(entry).pixels
        return image

    @cached_property
    def fingerprint(self) -> bytes:
        return fingerprint(self.image().pixels)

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


def lot(patient: str) -> float:
    """A patient's fixed place between 0 and 1. It depends on nobody else, so splits stay put as data grows."""
    name = patient.casefold().lstrip("0") or "0"  # spreadsheets drop leading zeros
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) / 2**64


def split_of(patient: str) -> str:
    place = lot(patient)
    return "train" if place < 0.7 else "validation" if place < 0.85 else "test"


def load_films(origin: Path, *, synthetic: bool = False) -> list[Film]:
    """Read a manifest or class folders. Raises one `DataError` that lists every bad row."""
    rows, problems = read_rows(origin)
    mixed_up = "`lungate synthesise` did not make it" if synthetic else "it is synthetic, and for --synthetic alone"
    problems += [f"{row.where}: {mixed_up}" for row in rows if (SYNTHETIC in row.path.name) != synthetic]
    folder = cache.cache_folder()
    films = [Film(**vars(row), entry=cache.entry_for(folder, row.path)) for row in rows if row.path.is_file()]
    problems += [f"{row.where}: the file cannot be opened" for row in rows if not row.path.is_file()]
    refusals = _decode([film for film in films if not film.entry.exists()])
    films = [
        replace(film, refusal=refusals[film.where]) if film.where in refusals else _identify(film) for film in films
    ]
    for film in films:
        if film.refusal and film.refusal.reason.outcome is Outcome.ERROR:
            problems.append(f"{film.where}: {film.refusal}")
        elif film.mask and not _is_picture(film.mask):
            problems.append(f"{film.where}: the mask is no picture")
    films = [replace(film, split="train") for film in films] if synthetic else _split(origin, films, problems)
    if problems or not films:
        in_order = sorted(problems, key=lambda problem: (len(where := problem.split(":")[0]), where))
        raise DataError(origin, in_order or ["it holds no films"])
    return films


def _decode(films: Sequence[Film]) -> dict[str, Refusal]:
    if not films:
        return {}
    refusals: dict[str, Refusal] = {}

    def fill(film: Film) -> None:
        try:
            cache.fill(film.entry, decoders.decode(read_film(film.path)))
        except Refusal as refusal:
            refusals[film.where] = Refusal(*refusal.args)

    with Decoders(cores()) as decoders, ThreadPoolExecutor(cores()) as threads:
        list(track(threads.map(fill, films), "Decoding", len(films)))
    return refusals


def _identify(film: Film) -> Film:
    """Fill in from the DICOM tags what the manifest leaves out."""
    tags, digest = cache.identify(film.entry)
    age = tags.age if film.age is None else film.age
    return replace(
        film,
        digest=digest,
        patient=film.patient or tags.patient,
        view=film.view or tags.view,
        sex=film.sex or tags.sex,
        age=age,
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
    films = [replace(f, patient=spelling.setdefault(lot(f.patient), f.patient)) if f.patient else f for f in films]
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
    lines = sorted(f"{film.digest} {film.label} {film.source} {film.view} {film.child}" for film in films)
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()
