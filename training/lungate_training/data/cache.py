"""Decoded films on disk, where only their owner can read them."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from lungate.files import write_atomically
from lungate.imaging.image import GreyImage, Tags
from lungate.results.notices import Notice

_VERSION = 2  # raise it when decoding changes


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = home / "lungate"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    return folder


def entry_for(folder: Path, path: Path) -> Path:
    status = path.stat()
    key = f"{_VERSION} {path.resolve()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return folder / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:32]}.film"


def fill(entry: Path, picture: GreyImage) -> None:
    levels = np.rint(picture.pixels * 65535).astype(np.uint16)
    notices = [asdict(notice) for notice in picture.notices]
    facts = {"shape": picture.shape, "box": picture.box, "tags": asdict(picture.tags), "notices": notices}
    metadata = {"facts": json.dumps(facts), "digest": hashlib.sha256(levels.tobytes()).hexdigest()}
    write_atomically(entry, safetensors.numpy.save({"pixels": levels}, metadata), mode=0o600, durable=False)


def identify(entry: Path) -> tuple[Tags, str]:
    """The film's tags, and a digest of its pixels."""
    with safetensors.safe_open(entry, "np") as file:
        metadata = file.metadata()
    return Tags(**json.loads(metadata["facts"])["tags"]), metadata["digest"]


def load(entry: Path) -> GreyImage:
    with safetensors.safe_open(entry, "np") as file:
        facts, levels = json.loads(file.metadata()["facts"]), file.get_tensor("pixels")
    pixels = levels * np.float32(1 / 65535)
    return GreyImage(
        pixels,
        tuple(facts["shape"]),
        tuple(facts["box"]),
        Tags(**facts["tags"]),
        tuple(Notice(**each) for each in facts["notices"]),
    )
