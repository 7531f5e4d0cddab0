"""Films as a model reads them: set upright and cut to the lungs once, by the code that serving uses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.imaging import geometry
from lungate.parallel import in_order
from lungate.pipeline import gate, lungs, preprocess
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
        self._wanted = wanted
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

    def crop_drawing(self, index: int, drawing: Array) -> Array:
        """A drawing over a film's decoded pixels, turned and cut as the film was for a model that reads the lungs."""
        arrays = self._read(index)
        upright = gate.Pose(gate.POSES[arrays["pose"].item()].turns).undo(drawing)  # turned, but never inverted
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(upright, arrays["to_picture"], (lungs.CROP, lungs.CROP), flags=flags)

    def sure_pose(self, index: int) -> gate.Pose:
        """The pose in which a film came, if the gate saw a frontal chest once that was undone. Else it is upright."""
        arrays = self._read(index)
        if gate.upright_probability(arrays["gate_logits"]) < 0.5:
            return gate.Pose()
        return gate.POSES[arrays["pose"].item()]

    def _read(self, index: int) -> dict[str, Array]:
        if arrays := cache.read(self._entries[index]):
            return arrays
        raise LungateError("the cache was emptied or damaged during this run: repeat the command to go on")


def _prepare(film: Film, wanted: Input, segmenter: Segmenter) -> dict[str, Array]:
    # A copy at the model's own size can be large, so it is kept here alone.
    image = film.decode([wanted.size]) if wanted.needs_own_size else film.image()
    found = preprocess.find_lungs(segmenter.segment, segmenter.input, image)
    pixels, mask = preprocess.select_pixels(wanted, image, found)
    arrays = {
        "pixels": cache.to_levels(pixels),
        "pose": np.array([gate.POSES.index(found.pose)]),
        "gate_logits": found.gate_logits,
    }
    if mask is not None:
        arrays["mask"] = cache.to_levels(mask)
        arrays["to_picture"] = found.crop.to_picture
    return arrays
