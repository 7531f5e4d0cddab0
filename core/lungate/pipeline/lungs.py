"""From the segmenter's output to a clean lung mask, and the crop around it.

Every step here is continuous in its inputs, so that a film saved another way gets nearly the same crop.
"""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate.imaging.image import SIZE, Box, GreyImage
from lungate.pipeline.attributes import Attributes, attribute_notices
from lungate.pipeline.gate import Pose
from lungate.pipeline.squashing import sigmoid
from lungate.results.notices import Notice, NoticeCode
from lungate.results.wording import notice

MASK_STYLES = ("with_heart", "without_heart")  # the segmenter's channels; the first is served
CROP = 160
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_MARGIN = 0.07
_FILM_MARGIN = 0.2  # a film reaches about this far past its lungs, as a share of their width or height


@dataclass(frozen=True)
class Lungs:
    """What the segmenter found in a film, once the film was set upright."""

    image: GreyImage  # as it came, but without any surround
    pose: Pose  # in which the film came
    pixels: Array
    mask: Array  # in the served style
    mask_logits: Array  # in every style
    gate_logits: Array
    attributes: Attributes = field(default_factory=dict)
    had_surround: bool = False

    @cached_property
    def crop(self) -> Crop:
        return crop_lungs(self.pixels, self.mask)

    def notices(self) -> list[Notice]:
        found = [notice(NoticeCode.SURROUND_REMOVED)] if self.had_surround else []
        return [*found, *self.pose.notices(), *attribute_notices(self.attributes)]


def clean_mask(logits: Array) -> Array:
    """One channel of the segmenter's output as lung probabilities over the picture: opened, closed, without islands."""
    soft = sigmoid(resize(logits, (SIZE, SIZE)))
    levels = cv2.convertScaleAbs(soft, alpha=255)
    levels = cv2.morphologyEx(cv2.morphologyEx(levels, cv2.MORPH_OPEN, _DISC), cv2.MORPH_CLOSE, _DISC)
    outlines, _ = cv2.findContours((levels > 25).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(outline) for outline in outlines]
    lungs = [outline for outline, area in zip(outlines, areas, strict=True) if area >= 0.1 * max(areas)]
    kept = cv2.drawContours(np.zeros_like(levels), lungs, -1, (255,), cv2.FILLED)
    return cv2.min(levels, kept) * np.float32(1 / 255)


@dataclass(frozen=True)
class Crop:
    """The box around the lungs, stretched to CROP x CROP."""

    pixels: Array
    mask: Array
    to_picture: Array  # the affine map from crop to picture

    def spread(self, heat: Array) -> Array:
        """Lay a map over the crop back onto the picture."""
        return cv2.warpAffine(resize(heat, (CROP, CROP)) * self.mask, self.to_picture, (SIZE, SIZE))


def crop_lungs(pixels: Array, mask: Array) -> Crop:
    (left, right), (top, bottom) = _extent(mask.sum(0)), _extent(mask.sum(1))
    across, down = (right - left) / CROP, (bottom - top) / CROP
    to_picture = np.array([[across, 0, left + across / 2 - 0.5], [0, down, top + down / 2 - 0.5]])

    def cut(array: Array) -> Array:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(array, to_picture, (CROP, CROP), flags=flags, borderMode=cv2.BORDER_REPLICATE)

    # The blur takes out sharpness, which tells of the scanner and the file's size, not of the patient.
    return Crop(cut(cv2.GaussianBlur(pixels, (5, 5), 0.6)), cut(cv2.blur(cv2.dilate(mask, _DISC), (3, 3))), to_picture)


def film_around(mask: Array) -> Box:
    """Where the film with these lungs lies in a larger picture."""
    top, bottom = np.clip(_extent(mask.sum(1), _FILM_MARGIN), 0, SIZE) / SIZE
    left, right = np.clip(_extent(mask.sum(0), _FILM_MARGIN), 0, SIZE) / SIZE
    return top, left, bottom, right


def _extent(profile: Array, margin: float = _MARGIN) -> tuple[float, float]:
    total = np.concatenate([[0], np.cumsum(profile + 1e-6)])
    start, end = np.interp([0.005, 0.995], total / total[-1], np.arange(len(total)))
    return start - margin * (end - start), end + margin * (end - start)
