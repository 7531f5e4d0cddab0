"""From a decoded film to a model's input. Training, quantising and serving all call this, so they cannot drift."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate.imaging.image import GreyImage
from lungate.pipeline.gate import Pose, likely_pose
from lungate.pipeline.lungs import Lungs, clean_mask
from lungate.pipeline.tanh import tanh
from lungate.releases.model import Input

# Stored models were trained behind these steps and those of `imaging`. A change of their output needs a new version.
VERSION = 1

Segment = Callable[[Array], tuple[Array, Array]]  # from a segmenter's input to its mask logits and gate logits


def find_lungs(segment: Segment, segmenter: Input, image: GreyImage) -> Lungs:
    """A film that seems turned or inverted is set right and segmented again, so the gate's logits are of that."""
    pixels = image.pixels
    masks, gate = segment(normalise(segmenter, resize(pixels, segmenter.size)))
    pose = likely_pose(gate)
    if pose != Pose():
        pixels = pose.undo(pixels)
        masks, gate = segment(normalise(segmenter, resize(pixels, segmenter.size)))
    return Lungs(pose, pixels, clean_mask(masks[0]), masks, gate)


def image_sizes(inputs: Iterable[Input]) -> tuple[tuple[int, int], ...]:
    """The `sizes` that a film must be decoded with, for these models to read it."""
    return tuple(sorted({each.size for each in inputs if each.needs_own_size}))


def model_input(wanted: Input, image: GreyImage, lungs: Lungs) -> Array:
    return normalise(wanted, *select_pixels(wanted, image, lungs))


def select_pixels(wanted: Input, image: GreyImage, lungs: Lungs) -> tuple[Array, Array | None]:
    """The upright pixels that a model reads, and any lung mask over them. Training augments these two."""
    if wanted.crops:
        return lungs.crop.pixels, lungs.crop.mask
    pixels = lungs.pose.undo(image.resized[wanted.size]) if wanted.needs_own_size else lungs.pixels
    return resize(pixels, wanted.size), None


def normalise(wanted: Input, pixels: Array, mask: Array | None = None) -> Array:
    """Channels x rows x columns of float32. For a model that reads "lungs", what lies outside the mask is black."""
    if wanted.reads == "lung_box":
        mask = None
    if wanted.normalisation == "fixed":
        shown = resize(pixels if mask is None else pixels * mask, wanted.size)
        means, deviations = np.array([wanted.mean, wanted.std], np.float32)[..., None, None]
        return (shown - means) / deviations
    mean, deviation = (float(figure[0, 0]) for figure in cv2.meanStdDev(pixels))
    if wanted.normalisation == "standard":
        values = (pixels - mean) / (deviation + 1e-6)
        black = -mean / (deviation + 1e-6)
    else:
        values = tanh((pixels - mean) / (2 * deviation + 1e-6))
        black = -1
    if mask is not None:
        values = (values - black) * mask + black
    return np.repeat(resize(values, wanted.size)[None], wanted.channels, 0)
