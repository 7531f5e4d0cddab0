"""Films as a model reads them: set upright and cut to the lungs once, by the code that serving uses."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.imaging import geometry
from lungate.imaging.image import DETAIL, SIZE, GreyImage
from lungate.parallel import in_order
from lungate.pipeline import gate, lungs, preprocess
from lungate.pipeline.screening import needs_detail
from lungate.progress import track
from lungate.releases.model import Input
from lungate_training.data import cache
from lungate_training.data.films import Film


@dataclass(frozen=True)
class Segmenter:
    """A trained segmenter, from a run or from a release."""

    checksum: str
    input: Input
    segment: preprocess.Segment
    threads: int  # how many films to segment at once
    fingerprints: tuple[bytes, ...] = ()  # of the films that it is known to have learned from


class ModelInputs:
    """What `preprocess.select_pixels` gives for each film, kept in the cache."""

    def __init__(self, films: Sequence[Film], wanted: Input, segmenter: Segmenter) -> None:
        self._films, self._wanted = films, wanted
        code = cache.code_key(__file__, *(str(module.__file__) for module in (preprocess, lungs, gate, geometry)))
        # The crop is the same for every model that reads it, so they share an entry.
        selection = "lungs" if wanted.crops else (wanted.size, wanted.needs_own_size)
        shared = cache.key(preprocess.VERSION, code, segmenter.checksum, segmenter.input, selection)
        self._entries = [film.entry.with_name(f"{cache.key(shared, film.entry.name)}.input") for film in films]

        def fill(index: int) -> None:
            cache.write(self._entries[index], **_prepare(films[index], wanted, segmenter))

        missing = [index for index, entry in enumerate(self._entries) if not cache.read(entry)]
        list(track(in_order(fill, missing, segmenter.threads), "Segmenting", len(missing)))

    def __iter__(self) -> Iterator[Array]:
        """Each film as it is served."""
        return (preprocess.normalise(self._wanted, *self.pixels(index)) for index in range(len(self._entries)))

    def pixels(self, index: int) -> tuple[Array, Array | None]:
        """A film's pixels and any lung mask over them, to be augmented and then given to `preprocess.normalise`."""
        arrays = self._read(index)
        mask = cache.from_levels(arrays["mask"]) if "mask" in arrays else None
        return cache.from_levels(arrays["pixels"]), mask

    def crop_drawing(self, index: int, draw: Callable[[GreyImage], Array]) -> Array:
        """A drawing over a film's decoded pixels, turned and cut as the film was for a model that reads the lungs."""
        arrays = self._read(index)
        drawing = draw(replace(self._films[index].image(), box=tuple(arrays["box"])))
        upright = _pose(arrays).placement.undo(drawing)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(upright, arrays["to_picture"], (lungs.CROP, lungs.CROP), flags=flags)

    def sure_lungs(self, index: int) -> tuple[gate.Pose, Array]:
        """The pose in which a film came, and its upright lungs. Where the gate had doubts, it is upright with none."""
        arrays = self._read(index)
        if not arrays["sure"].item():
            return gate.Pose(), np.zeros((SIZE, SIZE), np.float32)
        return _pose(arrays), geometry.resize(cache.from_levels(arrays["lungs"]), (SIZE, SIZE))

    def _read(self, index: int) -> dict[str, Array]:
        if arrays := cache.read(self._entries[index]):
            return arrays
        raise LungateError("the cache was emptied or damaged during this run: repeat the command to go on")


def _pose(arrays: dict[str, Array]) -> gate.Pose:
    turns, inverted, mirrored = arrays["pose"].tolist()
    return gate.Pose(turns, bool(inverted), bool(mirrored))


def _prepare(film: Film, wanted: Input, segmenter: Segmenter) -> dict[str, Array]:
    # A copy at the model's own size can be large, so it is kept here alone.
    sizes = preprocess.image_sizes([wanted])
    image = film.decode(sizes) if sizes else film.image()
    found = preprocess.find_lungs(segmenter.segment, segmenter.input, image)
    if needs_detail(found.notices()):
        found = preprocess.find_lungs(segmenter.segment, segmenter.input, film.decode([*sizes, DETAIL]))
    pixels, mask = preprocess.select_pixels(wanted, found)
    arrays = {
        "pixels": cache.to_levels(pixels),
        "pose": np.array(astuple(found.pose)),
        "box": np.array(found.image.box),
        "lungs": cache.to_levels(geometry.resize(found.mask, (SIZE // 2, SIZE // 2))),
        "sure": np.array([gate.upright_probability(found.gate_logits) >= 0.5 and not found.had_surround]),
    }
    if mask is not None:
        arrays["mask"] = cache.to_levels(mask)
        arrays["to_picture"] = found.crop.to_picture
    return arrays
