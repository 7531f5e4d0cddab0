"""The pictures of a result. Each covers the whole film as it was sent, but an overlay of opacity is set upright."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate.imaging.image import GreyImage
from lungate.pipeline.gate import Pose
from lungate.pipeline.heat_maps import activation_map, opacity_map, residual_map
from lungate.pipeline.lungs import Lungs
from lungate.pipeline.networks import Tensor
from lungate.pipeline.opacity import lung_map, opaque_region
from lungate.pipeline.outline import outline
from lungate.releases.manifest import Release
from lungate.results.film import PictureKind
from lungate.results.scores import Scores
from lungate.results.wording import legend


def draw(
    kinds: Collection[PictureKind],
    release: Release,
    lungs: Lungs,
    tensors: Sequence[Tensor],
    scores: Scores,
) -> dict[PictureKind, bytes]:
    """PNG files. A map that the release has no model for is left out."""
    image = lungs.image

    def whole(layer: Array) -> Array:
        return over_whole(image, lungs.pose, layer, image.view_shape())

    pictures, heat = {}, None
    if PictureKind.ACTIVATION in kinds or PictureKind.OVERLAY in kinds:
        activation = opacity_map(lungs, tensors) if scores.extent else activation_map(release, lungs, tensors)
        heat = None if activation is None else whole(activation)
    if PictureKind.MASK in kinds:
        pictures[PictureKind.MASK] = png(whole(lungs.mask) > 0.5)
    if PictureKind.OPACITY_MASK in kinds and scores.extent:
        pictures[PictureKind.OPACITY_MASK] = png(whole(_firm_opacity(lungs, tensors, scores)) > 0.5)
    if PictureKind.ACTIVATION in kinds and heat is not None:
        pictures[PictureKind.ACTIVATION] = png(heat)
    if PictureKind.RESIDUAL in kinds and (residual := residual_map(lungs, tensors)) is not None:
        pictures[PictureKind.RESIDUAL] = png(whole(residual))
    if PictureKind.PREVIEW in kinds:
        film = lungs.pose.placement.undo(_film(lungs)) if scores.extent else _film(lungs)
        pictures[PictureKind.PREVIEW] = png(cv2.convertScaleAbs(film))
    if PictureKind.OVERLAY in kinds:
        film = _film(lungs)
        if scores.extent:
            layers = film, whole(lungs.mask) > 0.5, whole(_firm_opacity(lungs, tensors, scores)) > 0.5
            film, mask, opacity = (lungs.pose.placement.undo(layer) for layer in layers)
            pictures[PictureKind.OVERLAY] = png(outline(film, mask, opacity, legend(scores)))
        else:
            pictures[PictureKind.OVERLAY] = _overlay(film, whole(lungs.mask) > 0.5, heat)
    return pictures


def over_whole(image: GreyImage, pose: Pose, layer: Array, shape: tuple[int, int]) -> Array:
    """Lay a map over the upright pixels back onto the whole film, at any shape."""
    canvas = np.zeros(shape, np.float32)
    inside = canvas[image.window(shape)]
    inside[:] = resize(pose.placement.apply(layer), (inside.shape[0], inside.shape[1]))
    return canvas


def png(levels: Array) -> bytes:
    """From values of 0 to 1, or from 8-bit ones."""
    if levels.dtype != np.uint8:
        levels = cv2.convertScaleAbs(np.clip(levels, 0, 1).astype(np.float32), alpha=255)
    return cv2.imencode(".png", levels)[1].tobytes()


def _film(lungs: Lungs) -> Array:
    """From 0 to 255, as it was sent, but never a negative."""
    image = lungs.image
    film = 255 * over_whole(image, Pose(), image.pixels, image.view_shape()) if image.preview is None else image.preview
    return 255 - film if lungs.pose.inverted else film


def _firm_opacity(lungs: Lungs, tensors: Sequence[Tensor], scores: Scores) -> Array:
    """An outline reads as a statement, so a film in doubt gets none."""
    if scores.doubts or scores.extent is None:
        return np.zeros_like(lungs.mask)
    return opaque_region(lung_map(lungs, tensors), scores.extent.right, scores.extent.left).mask


def _overlay(film: Array, mask: Array, heat: Array | None) -> bytes:
    shown = cv2.cvtColor(cv2.convertScaleAbs(film), cv2.COLOR_GRAY2BGR)
    if heat is not None:
        colours = cv2.applyColorMap(cv2.convertScaleAbs(1 - heat, alpha=200), cv2.COLORMAP_AUTUMN)  # yellow to red
        strength = 0.45 * np.minimum(1, 2 * heat)
        shown = cv2.blendLinear(shown, colours, 1 - strength, strength)
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return png(cv2.drawContours(shown, outlines, -1, (235, 190, 60), max(1, max(mask.shape) // 400), cv2.LINE_AA))
