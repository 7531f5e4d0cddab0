"""The pixels' verdict on whether an image is a frontal chest film, and which way up it is."""

from dataclasses import dataclass

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.image import Tags
from lungate.results.notices import Notice, NoticeCode
from lungate.results.reasons import Reason, Refusal
from lungate.results.wording import notice


@dataclass(frozen=True)
class Pose:
    """What has been done to a frontal film."""

    turns: int = 0  # quarter turns anticlockwise
    inverted: bool = False
    mirrored: bool = False  # before it was turned

    @property
    def placement(self) -> Pose:
        """The same for a mask or a drawing, which moves with its film and is never inverted."""
        return Pose(self.turns, mirrored=self.mirrored)

    def apply(self, pixels: Array) -> Array:
        return np.ascontiguousarray(np.rot90(self._mirror_and_invert(pixels), self.turns))

    def undo(self, pixels: Array) -> Array:
        return np.ascontiguousarray(self._mirror_and_invert(np.rot90(pixels, -self.turns)))

    def _mirror_and_invert(self, pixels: Array) -> Array:
        if self.mirrored:
            pixels = np.fliplr(pixels)
        return 1 - pixels if self.inverted else pixels

    def notices(self) -> list[Notice]:
        found = []
        if self.turns:
            found.append(notice(NoticeCode.ROTATED, degrees=90 * self.turns))
        if self.inverted:
            found.append(notice(NoticeCode.INVERTED))
        if self.mirrored:
            found.append(notice(NoticeCode.MIRRORED))
        return found


# The segmenter's `gate` output has a logit for each pose, then one for each of these.
POSES = tuple(Pose(turns, inverted) for inverted in (False, True) for turns in range(4))
LATERAL, OTHER = len(POSES), len(POSES) + 1
VERDICTS = len(POSES) + 2


def likely_pose(logits: Array) -> Pose:
    best = int(logits.argmax())
    return POSES[best] if best < len(POSES) else POSES[0]


def upright_probability(logits: Array) -> float:
    odds = np.exp(logits - logits.max())
    return float(odds[0] / odds.sum())


def check_frontal(logits: Array, mask: Array, threshold: float, tags: Tags) -> None:
    """Refuse unless the gate sees an upright frontal chest and the mask agrees. Tags only help to name the cause."""
    if upright_probability(logits) < threshold:
        raise _refusal(logits, tags)
    # Lenient on purpose: the sickest lungs are the hardest to outline.
    if cv2.mean(mask)[0] < 0.02:
        raise Refusal(Reason.NO_LUNGS, "no lungs could be found in the picture")


def _refusal(logits: Array, tags: Tags) -> Refusal:
    if logits.argmax() == LATERAL:
        return Refusal(Reason.NOT_FRONTAL, "the picture looks like a lateral view, not a frontal chest film")
    words = "the picture does not look like a frontal chest film"
    if tags.other_part:
        return Refusal(Reason.OTHER_BODY_PART, f"{words}, and the body part is tagged {tags.other_part}")
    if tags.other_view:
        return Refusal(Reason.NOT_FRONTAL, f"{words}, and the view is tagged {tags.other_view}")
    return Refusal(Reason.NOT_A_CHEST, words)
