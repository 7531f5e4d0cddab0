"""Films that are the same exposure, though saved at another size or contrast."""

import logging
from collections.abc import Sequence

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate_training.data.films import Film

log = logging.getLogger(__name__)

_SAME = 0.9  # correlation of ribs and edges; distinct films of the starter data stay under 0.7


def near_duplicates(some: Sequence[Film], others: Sequence[Film]) -> list[tuple[Film, Film]]:
    if not some or not others:
        return []
    theirs = np.stack([_fingerprint(film) for film in others])
    pairs = []
    for start in range(0, len(some), 1024):
        likeness = np.stack([_fingerprint(film) for film in some[start : start + 1024]]) @ theirs.T
        pairs += [(some[start + row], others[column]) for row, column in np.argwhere(likeness > _SAME)]
    return pairs


def _fingerprint(film: Film) -> Array:
    small = resize(film.image().pixels[32:-32, 32:-32], (48, 48))
    detail = small - cv2.GaussianBlur(small, (0, 0), 1.5)
    detail = np.tanh(detail / (np.abs(detail).mean() + 1e-9)).ravel()  # one bright marker must not decide
    return detail / (np.linalg.norm(detail) + 1e-9)


def training_films(films: Sequence[Film]) -> list[Film]:
    """The training split, less copies of films that are held out."""
    usable = [film for film in films if not film.refusal]
    train = [film for film in usable if film.split == "train"]
    copies = {film.where for film, _ in near_duplicates(train, [film for film in usable if film.split != "train"])}
    if copies:
        log.warning("Left out %d training films that are near-duplicates of held-out ones", len(copies))
    return [film for film in train if film.where not in copies]
