"""Decoded films in the cache."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel

from lungate import imaging
from lungate.arrays import Array
from lungate.imaging.fingerprints import fingerprint
from lungate.imaging.image import GreyImage, Tags
from lungate.pipeline import preprocess
from lungate.results.notices import Notice
from lungate_training.data import cache
from lungate_training.data.row import Row


class _Facts(BaseModel):
    shape: tuple[int, int]
    box: tuple[float, float, float, float]
    tags: Tags
    notices: tuple[Notice, ...]


@dataclass(frozen=True)
class Identity:
    tags: Tags
    digest: str  # of the very pixels
    fingerprint: bytes  # of the exposure, however it was saved


def decoder_key() -> str:
    """Names the code that turns a file into an entry."""
    sources = sorted(Path(imaging.__file__).parent.rglob("*.py"))
    libraries = [version(name) for name in ("imagecodecs", "pillow", "pydicom")]
    return cache.key(preprocess.VERSION, cache.code_key(__file__, *sources), libraries, cv2.__version__)


def entry_for(folder: Path, decoder: str, row: Row) -> Path:
    if row.listed:
        return folder / f"{cache.key(decoder, row.listed.file, row.listed.version)}.film"
    path = row.path
    status = path.stat()
    return folder / f"{cache.key(decoder, path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)}.film"


def store(entry: Path, image: GreyImage) -> dict[str, Array]:
    levels = cache.to_levels(image.pixels)
    facts = _Facts(shape=image.shape, box=image.box, tags=image.tags, notices=image.notices)
    arrays = {
        "pixels": levels,
        "facts": np.frombuffer(facts.model_dump_json().encode(), np.uint8),
        "digest": np.frombuffer(hashlib.sha256(levels.tobytes()).digest(), np.uint8),
        "fingerprint": np.frombuffer(fingerprint(cache.from_levels(levels)), np.uint8),
    }
    cache.write(entry, **arrays)
    return arrays


def identity_of(arrays: dict[str, Array]) -> Identity:
    facts = _Facts.model_validate_json(arrays["facts"].tobytes())
    return Identity(facts.tags, arrays["digest"].tobytes().hex(), arrays["fingerprint"].tobytes())


def image_of(arrays: dict[str, Array]) -> GreyImage:
    facts = _Facts.model_validate_json(arrays["facts"].tobytes())
    return GreyImage(cache.from_levels(arrays["pixels"]), facts.shape, facts.box, facts.tags, facts.notices)
