"""Learning only from what differs between classes inside one source.

Across sources, a label is given away by the scanner, the view and the file's history. So each film's logits are
offset by how common each class is among films of its own source and view, and a class that its source lacks is ruled
out. A model then gains nothing from recognising where a film came from.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from lungate.arrays import Array
from lungate_training.data.films import Film

RULED_OUT = -1e4


def contrasting_sources(films: Sequence[Film]) -> set[str]:
    """The sources that have more than one class."""
    labels = defaultdict(set)
    for film in films:
        labels[film.source].add(film.label)
    return {source for source, found in labels.items() if len(found) > 1}


def log_priors(films: Sequence[Film], drawn: Array) -> Array:
    """The offset for each film's logits. `drawn` is film x class: how much of each class each film counts for."""
    sources, views = np.array([film.source for film in films]), np.array([film.view for film in films])
    priors = np.empty_like(drawn)
    for source, view in set(zip(sources, views, strict=True)):
        overall, alike = drawn[sources == source].sum(0), (sources == source) & (views == view)
        counts = drawn[alike].sum(0) + 5 * overall / overall.sum()  # a rare view leans on its source
        priors[alike] = counts / counts.sum()
    return np.where(priors > 0, np.log(np.maximum(priors, 1e-30)), RULED_OUT).astype(np.float32)
