"""Made-up films: a CycleGAN's translations of training films. They are trained on, and used for nothing else."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from lungate.errors import LungateError
from lungate.files import write_atomically
from lungate.imaging.geometry import resize
from lungate.imaging.image import SIZE
from lungate.progress import track
from lungate_training.data.films import SYNTHETIC, Film, load_films
from lungate_training.engine import checkpoint

_ORIGIN = 16  # a file's name starts with this much of its original's digest


@torch.inference_mode()
def synthesise(run: Path, films: Sequence[Film], folder: Path) -> dict[Path, Film]:
    """Write each film of the run's two classes as the other class. Returns each new file's original."""
    model, record = checkpoint.load(run)
    if (config := record.recipe.model).kind != "cyclegan":
        raise LungateError(f"{run} is no CycleGAN")
    mark, made, maker = PngInfo(), {}, checkpoint.checksum_of(run)[:8]
    mark.add_text("Comment", "Synthetic: made by a CycleGAN. It shows no patient's disease.")
    originals = [f for f in films if f.label in config.pair and f.source not in record.recipe.without_sources]
    for film in track(originals, "Synthesising", len(originals)):
        side = 1 - config.pair.index(film.label)
        image = model.get_submodule(f"generators.{side}")(torch.from_numpy(config.image(film))[None])[0, 0].numpy()
        levels = np.rint(resize(image + 1, (SIZE, SIZE)) * 127.5).astype(np.uint8)
        Image.fromarray(levels).save(png := io.BytesIO(), "PNG", pnginfo=mark)
        file = folder / config.pair[side] / f"{film.digest[:_ORIGIN]}-{maker}{SYNTHETIC}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, png.getvalue(), mode=0o600, durable=False)  # it still shows a patient's anatomy
        made[file] = film
    return made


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
