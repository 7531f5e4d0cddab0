"""From calls of one image each to batches of the sizes that a backend takes, and back."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lungate.arrays import Array
from lungate.inference.backend import Call, Outputs

MAX_BATCH = 64
# A GPU stalls for seconds when it first meets a batch size. So it gets only these, and each is warmed up.
GPU_BATCH_SIZES = (1, 8, 16, 32, MAX_BATCH)


@dataclass(frozen=True)
class Batch:
    """One run of one graph."""

    sha256: str
    images: Array  # those of its calls, and then zeros
    outputs: list[str]  # that any of its calls asks for
    places: list[int]  # of its calls, among all that were given


def make_batches(calls: Sequence[Call], sizes: Mapping[str, Sequence[int]]) -> list[Batch]:
    """`sizes` are the batch sizes that each graph takes, by its checksum."""
    by_graph = defaultdict(list)
    for place, call in enumerate(calls):
        by_graph[call.sha256].append(place)
    batches = []
    for sha256, places in by_graph.items():
        largest = max(sizes[sha256])
        for start in range(0, len(places), largest):
            chosen = places[start : start + largest]
            size = min(size for size in sizes[sha256] if size >= len(chosen))
            images = np.zeros((size, *calls[chosen[0]].image.shape), np.float32)
            for row, place in enumerate(chosen):
                images[row] = calls[place].image
            outputs = sorted({name for place in chosen for name in calls[place].outputs})
            batches.append(Batch(sha256, images, outputs, chosen))
    return batches


def split_outputs(batches: Sequence[Batch], outputs: Sequence[Mapping[str, Array]]) -> list[Outputs]:
    """Each call's own rows of its batch's outputs, in the order of the calls."""
    by_place = {}
    for batch, found in zip(batches, outputs, strict=True):
        for row, place in enumerate(batch.places):
            by_place[place] = {name: values[row] for name, values in found.items()}
    return [by_place[place] for place in range(len(by_place))]
