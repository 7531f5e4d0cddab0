"""Synthetic films on disk. They are trained on, and used for nothing else."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lungate.errors import LungateError
from lungate_training.data.films import SYNTHETIC, Film, load_films
from lungate_training.data.left_out import LeftOut

_ORIGIN = 16  # a file's name starts with this much of its original's digest


def file_name(original: Film, generator_checksum: str) -> str:
    return f"{original.digest[:_ORIGIN]}-{generator_checksum[:8]}{SYNTHETIC}.png"


def load_synthetic(folder: Path, training: Sequence[Film]) -> tuple[list[Film], list[LeftOut]]:
    """Those made from films among `training`, and the others, in which a held-out patient might come back."""
    originals = {film.digest[:_ORIGIN]: film for film in training}
    kept, left_out = [], []
    for film in load_films(folder, synthetic=True):
        if film.refusal:
            left_out.append(LeftOut(film, str(film.refusal)))
        elif original := originals.get(film.path.name[:_ORIGIN]):
            film = replace(film, source="synthetic", original=original)
            kept.append(replace(film, patient=original.group, view=original.view, child=original.child))
        else:
            left_out.append(LeftOut(film, "the real film behind it is not trained on"))
    if not kept:
        raise LungateError(f"no film in {folder} was made from a film that this run trains on")
    return kept, left_out
