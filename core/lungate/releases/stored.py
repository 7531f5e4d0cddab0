"""The base of everything that is stored as JSON."""

import base64
from collections.abc import Collection
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, StringConstraints

from lungate.arrays import Array
from lungate.imaging.fingerprints import LENGTH


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _unpack(value: Any) -> Array:
    if isinstance(value, dict):
        if value.keys() != {"shape", "float32"}:
            raise ValueError("an array needs a shape and float32 data")
        value = np.frombuffer(base64.b64decode(value["float32"]), "<f4").reshape(value["shape"])
    array = np.asarray(value, np.float32)
    if not np.isfinite(array).all():
        raise ValueError("an array holds a value that is not finite")
    return array


def _pack(array: Array) -> Any:
    """Small arrays stay readable."""
    if array.size <= 128:
        return array.tolist()
    return {"shape": array.shape, "float32": base64.b64encode(array.astype("<f4").tobytes()).decode()}


Numbers = Annotated[Array, PlainValidator(_unpack), PlainSerializer(_pack)]

# Names become file names and metric labels.
NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
Name = Annotated[str, StringConstraints(pattern=NAME)]


def _unpack_fingerprints(value: Any) -> tuple[bytes, ...]:
    if isinstance(value, str):
        packed = base64.b64decode(value)
        value = [packed[start : start + LENGTH] for start in range(0, len(packed), LENGTH)]
    if not isinstance(value, Collection) or not all(isinstance(each, bytes) and len(each) == LENGTH for each in value):
        raise ValueError(f"each fingerprint has {LENGTH} bytes")
    return tuple(sorted(set(value)))


def _pack_fingerprints(fingerprints: tuple[bytes, ...]) -> str:
    return base64.b64encode(b"".join(fingerprints)).decode()


# A set of films, known by `imaging.fingerprints`. Sorted, so that their order tells nothing.
Fingerprints = Annotated[tuple[bytes, ...], PlainValidator(_unpack_fingerprints), PlainSerializer(_pack_fingerprints)]

FilmCounts = dict[str, dict[str, int]]  # by source, and then by label
