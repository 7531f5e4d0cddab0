"""Arrays on disk, where only their owner can read them. An entry that is empty or damaged counts as missing."""

import hashlib
import os
import zlib
from pathlib import Path

import numpy as np
import safetensors.numpy

from lungate.arrays import Array
from lungate.files import checksum, write_atomically


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = home / "lungate"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    return folder


def key(*dependencies: object) -> str:
    """The name of an entry, from all that its content depends on."""
    return hashlib.sha256(ascii(dependencies).encode()).hexdigest()[:32]


def code_key(*files: str | Path) -> str:
    """Changes with any of these source files, so that nobody has to remember to raise a version."""
    return key(*(checksum(Path(file)) for file in files))


def write(entry: Path, **arrays: Array) -> None:
    body = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    write_atomically(entry, _crc(body) + body, mode=0o600, durable=False)


def read(entry: Path) -> dict[str, Array] | None:
    try:
        content = entry.read_bytes()
    except FileNotFoundError:
        return None
    crc, body = content[:4], content[4:]
    if not body or crc != _crc(body):
        return None
    return safetensors.numpy.load(body)


def to_levels(pixels: Array) -> Array:
    """Pixels from 0 to 1 in 16 bits, which halves the cache."""
    return (pixels.clip(0, 1) * 65535).round().astype(np.uint16)


def from_levels(levels: Array) -> Array:
    return levels * np.float32(1 / 65535)


def _crc(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)
