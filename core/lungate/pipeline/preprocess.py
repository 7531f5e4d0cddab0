"""From a decoded film to a model's input. Training, quantising and serving all call this, so they cannot drift."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate.imaging.image import Box, GreyImage
from lungate.pipeline.attributes import Attribute, Attributes, shows
from lungate.pipeline.gate import Pose, likely_pose
from lungate.pipeline.lungs import Lungs, clean_mask, film_around
from lungate.pipeline.squashing import tanh
from lungate.releases.model import Input

# Stored models were trained behind these steps and those of `imaging`. A change of their output needs a new version.
VERSION = 1

_MOSTLY_FILM = 0.75  # a film that covers more of its picture than this gains nothing from being cut out


class Segmentation(NamedTuple):
    mask_logits: Array
    gate_logits: Array
    attributes: Attributes


Segment = Callable[[Array], Segmentation]  # from a segmenter's input


def find_lungs(segment: Segment, segmenter: Input, image: GreyImage) -> Lungs:
    """A film that seems turned, inverted or small in its picture is set right and segmented again."""

    def look(image: GreyImage, pose: Pose) -> Lungs:
        pixels = pose.undo(image.pixels)
        masks, gate, attributes = segment(normalise(segmenter, resize(pixels, segmenter.size)))
        return Lungs(image, pose, pixels, clean_mask(masks[0]), masks, gate, attributes)

    lungs = look(image, Pose())
    pose = likely_pose(lungs.gate_logits)
    if pose != Pose():
        lungs = look(image, pose)
    if box := _film_inside(lungs):
        lungs = replace(look(image.part(box), pose), had_surround=True)
    if shows(lungs.attributes, Attribute.MIRRORED):
        pixels, mask, logits = (np.flip(each, -1).copy() for each in (lungs.pixels, lungs.mask, lungs.mask_logits))
        lungs = replace(lungs, pose=replace(pose, mirrored=True), pixels=pixels, mask=mask, mask_logits=logits)
    return lungs


def _film_inside(lungs: Lungs) -> Box | None:
    """Of several films none is cut out, since that would choose between them in silence."""
    if not shows(lungs.attributes, Attribute.SURROUND) or shows(lungs.attributes, Attribute.SEVERAL_FILMS):
        return None
    top, left, bottom, right = box = film_around(lungs.pose.placement.apply(lungs.mask))
    return box if (bottom - top) * (right - left) < _MOSTLY_FILM else None


def image_sizes(inputs: Iterable[Input]) -> tuple[tuple[int, int], ...]:
    """The `sizes` that a film must be decoded with, for these models to read it."""
    return tuple(sorted({each.size for each in inputs if each.needs_own_size}))


def model_input(wanted: Input, lungs: Lungs) -> Array:
    return normalise(wanted, *select_pixels(wanted, lungs))


def select_pixels(wanted: Input, lungs: Lungs) -> tuple[Array, Array | None]:
    """The upright pixels that a model reads, and any lung mask over them. Training augments these two."""
    if wanted.crops:
        return lungs.crop.pixels, lungs.crop.mask
    pixels = lungs.pose.undo(lungs.image.resized[wanted.size]) if wanted.needs_own_size else lungs.pixels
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
