"""Films as a model reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate.pipeline import preprocess
from lungate.pipeline.lungs import clean_mask, crop_lungs
from lungate.pipeline.preprocess import normalise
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
    fingerprints: tuple[bytes, ...] = ()  # of the films that it is known to have learned from


class ModelInputs:
    def __init__(self, films: Sequence[Film], wanted: Input, segmenter: Segmenter) -> None:
        self._films, self._wanted, folder = films, wanted, cache.cache_folder()
        self._entries = [folder / f"{cache.key(segmenter.checksum, film.digest)}.crop" for film in films]
        if wanted.reads == "film":
            return
        for film, entry in track(zip(films, self._entries, strict=True), "Segmenting", len(films)):
            if not cache.read(entry):
                pixels = film.image().pixels
                masks, _ = segmenter.segment(normalise(segmenter.input, resize(pixels, segmenter.input.size)))
                crop = crop_lungs(pixels, clean_mask(masks[0]))
                cache.write(entry, pixels=cache.to_levels(crop.pixels), mask=cache.to_levels(crop.mask))

    def __iter__(self) -> Iterator[Array]:
        """Each film as it is served."""
        return (normalise(self._wanted, *self.pixels(index)) for index in range(len(self._entries)))

    def pixels(self, index: int) -> tuple[Array, Array | None]:
        """A film's pixels and any lung mask over them, to be augmented and then given to `normalise`."""
        if self._wanted.reads == "film":
            image = self._films[index].image(preprocess.image_sizes([self._wanted]))
            return resize(image.resized.get(self._wanted.size, image.pixels), self._wanted.size), None
        arrays = cache.read(self._entries[index])
        assert arrays
        return cache.from_levels(arrays["pixels"]), cache.from_levels(arrays["mask"])
