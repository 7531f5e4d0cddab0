"""Synthetic films on disk. They are trained on, and used for nothing else."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lungate.errors import LungateError
from lungate_training.data.films import SYNTHETIC, Film, load_films

_ORIGIN = 16  # a file's name starts with this much of its original's digest


def file_name(original: Film, generator_checksum: str) -> str:
    return f"{original.digest[:_ORIGIN]}-{generator_checksum[:8]}{SYNTHETIC}.png"


def load_synthetic(folder: Path, training: Sequence[Film]) -> list[Film]:
    """Only those made from films among `training`, so that no held-out patient comes back in disguise."""
    originals = {film.digest[:_ORIGIN]: film for film in training}
    kept = [
        replace(
            film,
            source="synthetic",
            patient=original.group,
            view=original.view,
            child=original.child,
            original=original,
        )
        for film in load_films(folder, synthetic=True)
        if not film.refusal and (original := originals.get(film.path.name[:_ORIGIN]))
    ]
    if not kept:
        raise LungateError(f"no film in {folder} was made from a film that this run trains on")
    return kept
