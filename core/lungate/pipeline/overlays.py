"""The evidence as pictures. Each covers the whole film as it was sent, border and rotation included."""

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate.imaging.image import SIZE, GreyImage
from lungate.pipeline.evidence import Evidence
from lungate.pipeline.gate import Pose
from lungate.pipeline.lungs import CROP
from lungate.releases.manifest import ModelFile, Release
from lungate.results.film import PictureKind

# Fixed scales, so that a clear film looks clear: stretching each map to its own peak would light up every film.
_STRONG_LOG_ODDS = 8.0
_FULL_RESIDUAL = 0.6


def draw(kind: PictureKind, release: Release, picture: GreyImage, evidence: Evidence) -> bytes:
    def whole(layer: Array) -> Array:
        return over_whole(picture, evidence.lungs.pose, layer, picture.view_shape())

    match kind:
        case PictureKind.MASK:
            return png(whole(evidence.lungs.mask) > 0.5)
        case PictureKind.ACTIVATION:
            return png(whole(_activation(release, evidence)))
        case PictureKind.RESIDUAL:
            pairs = zip(release.models.randgans.values(), evidence.residuals, strict=True)
            return png(whole(np.min([_in_place(*pair, evidence) for pair in pairs], 0) / _FULL_RESIDUAL))
        case PictureKind.OVERLAY:
            film = picture.preview if picture.preview is not None else 255 * whole(picture.pixels)
            film = 255 - film if evidence.lungs.pose.inverted else film
            return _overlay(film, whole(evidence.lungs.mask) > 0.5, whole(_activation(release, evidence)))


def over_whole(picture: GreyImage, pose: Pose, layer: Array, shape: tuple[int, int]) -> Array:
    """Lay a map over the upright picture back onto the whole film, at any shape."""
    canvas = np.zeros(shape, np.float32)
    inside = canvas[picture.window(shape)]
    inside[:] = resize(Pose(pose.turns).apply(layer), (inside.shape[0], inside.shape[1]))
    return canvas


def png(levels: Array) -> bytes:
    """From values of 0 to 1, or from 8-bit ones."""
    if levels.dtype != np.uint8:
        levels = cv2.convertScaleAbs(np.clip(levels, 0, 1).astype(np.float32), alpha=255)
    return cv2.imencode(".png", levels)[1].tobytes()


def _activation(release: Release, evidence: Evidence) -> Array:
    """Where the target outweighs the classes that do not look like it."""
    classes = np.array(release.models.classes)
    target = classes == release.target
    unlike = ~target & ((classes != release.lookalike) | (len(classes) == 2))
    contrast = target - unlike / unlike.sum()
    maps = [
        cv2.resize(np.tensordot(contrast @ weights, activation, 1), (CROP, CROP), interpolation=cv2.INTER_CUBIC)
        for weights, activation in zip(release.fusion.weights, evidence.activations, strict=True)
    ]
    total = sum(_in_place(*pair, evidence) for pair in zip(release.models.classifiers, maps, strict=True))
    return np.tanh(np.maximum(total, 0) / _STRONG_LOG_ODDS)


def _in_place(model: ModelFile, heat: Array, evidence: Evidence) -> Array:
    """A model's map of its own input, over the upright picture."""
    return evidence.crop.spread(heat) if model.reads == "lungs" else resize(heat, (SIZE, SIZE))


def _overlay(film: Array, mask: Array, heat: Array) -> bytes:
    grey = cv2.cvtColor(cv2.convertScaleAbs(film), cv2.COLOR_GRAY2BGR)
    colours = cv2.applyColorMap(cv2.convertScaleAbs(1 - heat, alpha=200), cv2.COLORMAP_AUTUMN)  # yellow to red
    strength = 0.45 * np.minimum(1, 2 * heat)
    blended = cv2.blendLinear(grey, colours, 1 - strength, strength)
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return png(cv2.drawContours(blended, outlines, -1, (235, 190, 60), max(1, max(mask.shape) // 400), cv2.LINE_AA))
