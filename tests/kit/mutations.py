"""Valid files, damaged at random."""

import struct

import numpy as np

from tests.kit import forms


def originals():
    film = forms.sample((620, 600))  # large enough for the reduced decoding paths
    return [write(film) for write in (forms.dicom, *forms.LOSSLESS.values(), *forms.LOSSY.values())]


def mutate(files, seed):
    rng = np.random.default_rng(seed)
    data = bytearray(files[rng.integers(len(files))])
    reach = len(data) if rng.random() < 0.35 else min(len(data), 1100)  # headers hold most of what can go wrong
    match rng.integers(4):
        case 0:
            del data[rng.integers(reach) :]
        case 1:
            for at in rng.integers(reach, size=rng.integers(1, 20)):
                data[at] ^= 1 << int(rng.integers(8))
        case 2:
            at, length = (
                rng.integers(reach - 4) & ~1,
                rng.choice([0, 1, 0x7FFF, 0xFFFF, 0x7FFFFFFF, 0xFFFFFFFE, 0xFFFFFFFF]),
            )
            data[at : at + 4] = struct.pack(rng.choice(["<I", ">I"]), length)
        case 3:
            at = rng.integers(reach)
            data[at : at + rng.integers(1, 2000)] = rng.bytes(rng.integers(64))
    return bytes(data)
