"""Training films as a model reads them: whole, or cut to the lungs once, with the code that serving uses."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.files import write_atomically
from lungate.imaging.geometry import resize
from lungate.imaging.image import SIZE
from lungate.inference.local import Session
from lungate.pipeline.lungs import CROP, clean_mask, crop_lungs
from lungate.pipeline.preprocess import normalise
from lungate.progress import track
from lungate.releases.model import Input, Reads
from lungate.releases.repository import locate
from lungate_training.data.cache import cache_folder
from lungate_training.data.films import Film

log = logging.getLogger(__name__)


def views(films: Sequence[Film], reads: Reads, size: int, segmenter: Path | None) -> "Crops | WholeFilms":
    """Each film's pixels and mask, to be varied and then given to `lungs_only`."""
    return Crops(films, segmenter) if reads == "lungs" else WholeFilms(films, size)


def images_of(films: Sequence[Film], reads: Reads, size: int, segmenter: Path | None) -> Iterator[Array]:
    """Each film as it is served."""
    found = views(films, reads, size, segmenter)
    wanted = Input(reads=reads, size=(size, size), normalisation="tanh")
    return (normalise(wanted, *found[index]) for index in range(len(films)))


class WholeFilms:
    def __init__(self, films: Sequence[Film], size: int) -> None:
        self._films, self._size, self._everything = films, size, np.ones((size, size), np.float32)

    def __getitem__(self, index: int) -> tuple[Array, Array]:
        size = self._size, self._size
        pixels = (
            self._films[index].image([size]).resized[size] if self._size > SIZE else self._films[index].image().pixels
        )
        return resize(pixels, (self._size, self._size)), self._everything


class Crops:
    """`segmenter` is a run, or a release's ONNX file."""

    def __init__(self, films: Sequence[Film], segmenter: Path | None) -> None:
        from lungate_training.engine import checkpoint  # it knows every model, and they use this

        assert segmenter
        key, folder = checkpoint.checksum_of(segmenter), cache_folder()
        names = (hashlib.sha256(f"{key} {film.digest}".encode()).hexdigest()[:32] for film in films)
        self._entries = [folder / f"{name}.crop" for name in names]
        missing = [(film, entry) for film, entry in zip(films, self._entries, strict=True) if not entry.exists()]
        if not missing:
            return
        if segmenter.suffix == ".onnx":
            session = Session(segmenter)
            _fill(missing, session.size, lambda images: [session(image)["masks"] for image in images])
            return
        model, record = checkpoint.load(segmenter)
        if record.recipe.model.kind != "segmenter":
            raise LungateError(f"{segmenter} is no segmenter")
        device = "cuda" if torch.cuda.is_available() else "cpu"
        model.to(device).to(memory_format=torch.channels_last).requires_grad_(False)
        _fill(missing, record.recipe.model.size, lambda images: model(torch.tensor(images).to(device))[0].cpu().numpy())

    def __getitem__(self, index: int) -> tuple[Array, Array]:
        """The crop's pixels and its mask."""
        levels = np.frombuffer(self._entries[index].read_bytes(), np.uint16)
        pixels, mask = levels.reshape(2, CROP, CROP) * np.float32(1 / 65535)
        return pixels, mask


def _fill(missing: Sequence[tuple[Film, Path]], size: int, segment: Callable[[Array], Sequence[Array]]) -> None:
    starts = range(0, len(missing), 16)
    for start in track(starts, "Segmenting", len(starts)):
        films, entries = zip(*missing[start : start + 16], strict=True)
        pictures = [film.image().pixels for film in films]
        masks = segment(np.stack([standardise(pixels, size) for pixels in pictures]))
        for pixels, logits, entry in zip(pictures, masks, entries, strict=True):
            crop = crop_lungs(pixels, clean_mask(logits[0]))
            levels = np.rint(np.clip([crop.pixels, crop.mask], 0, 1) * 65535).astype(np.uint16)
            write_atomically(entry, levels.tobytes(), mode=0o600, durable=False)


def usual_segmenter(runs: Path) -> Path:
    """Few sites have lung masks to train their own on."""
    if (beside := runs / "lung-unet").exists():
        return beside
    repository, release = locate(None, None)
    log.info("Cutting out the lungs with the segmenter of %s", release.name)
    return repository.verified(release.models.segmenter)


def standardise(pixels: Array, size: int) -> Array:
    """A segmenter's input."""
    return normalise(Input(reads="film", size=(size, size), normalisation="standard"), resize(pixels, (size, size)))
