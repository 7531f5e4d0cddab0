"""Making synthetic films: a CycleGAN's translations of training films."""

import io
from collections.abc import Sequence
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
from lungate_training.data import synthetic
from lungate_training.data.films import Film
from lungate_training.data.inputs import ModelInputs, Segmenter
from lungate_training.engine import checkpoint
from lungate_training.models.cyclegan.batches import to_full_range
from lungate_training.models.cyclegan.config import CycleganConfig


@torch.inference_mode()
def synthesise(run: Path, films: Sequence[Film], segmenter: Segmenter, folder: Path) -> dict[Path, Film]:
    """Write each film of the run's two classes as the other class. Returns each new file's original."""
    model, record = checkpoint.load(run)
    if not isinstance(config := record.recipe.model, CycleganConfig):
        raise LungateError(f"{run} is no CycleGAN")
    mark, made, checksum = PngInfo(), {}, checkpoint.checksum_of(run)
    mark.add_text("Comment", "Synthetic: made by a CycleGAN. It shows no patient's disease.")
    originals = [f for f in films if f.label in config.pair and f.source not in record.recipe.without_sources]
    inputs = ModelInputs(originals, config.input, segmenter)
    for index, film in enumerate(track(originals, "Synthesising", len(originals))):
        side = 1 - config.pair.index(film.label)
        file = folder / config.pair[side] / synthetic.file_name(film, checksum)
        made[file] = film
        # Made again, it might round otherwise, and runs that learned from it would no longer know their data.
        if file.exists() and file.stat().st_size:
            continue
        image = torch.from_numpy(to_full_range(inputs.pixels(index)[0]))
        translated = model.get_submodule(f"generators.{side}")(image[None])[0, 0].numpy()
        levels = np.rint(resize(translated + 1, (SIZE, SIZE)) * 127.5).astype(np.uint8)
        Image.fromarray(levels).save(png := io.BytesIO(), "PNG", pnginfo=mark)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, png.getvalue(), mode=0o600, durable=False)  # it still shows a patient's anatomy
    return made
