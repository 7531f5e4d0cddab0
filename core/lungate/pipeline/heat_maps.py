"""Where the models found their evidence, as maps from 0 to 1 over the upright pixels."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate.imaging.image import SIZE
from lungate.pipeline.lungs import CROP, Lungs
from lungate.pipeline.networks import Tensor, having
from lungate.pipeline.squashing import sigmoid
from lungate.releases.calibration import logit
from lungate.releases.fusion import ClassHead, align
from lungate.releases.manifest import Release
from lungate.releases.model import Role

# Fixed scales, so that a clear film looks clear: stretching each map to its own peak would light up every film.
_STRONG_LOG_ODDS = 8.0
_FULL_RESIDUAL = 0.6


def activation_map(release: Release, lungs: Lungs, tensors: Sequence[Tensor]) -> Array | None:
    """The strongest evidence for the target or for any finding. None if no model gives an activation map."""
    layers = list(_for_findings(release, lungs, tensors))
    if release.heads.classes and (members := list(_for_target(release.heads.classes, lungs, tensors))):
        layers.append(np.sum(members, 0))
    if not layers:
        return None
    return np.tanh(np.maximum(np.max(layers, 0), 0) / _STRONG_LOG_ODDS)


def opacity_map(lungs: Lungs, tensors: Sequence[Tensor]) -> Array | None:
    """The chance that each place in the lungs is opaque. None if no model gives an opacity map."""
    layers = []
    for tensor in having(tensors, Role.OPACITY_MAP):
        layers.append(_in_place(tensor, sigmoid(_smoothed(tensor.values[0])), lungs))
    return sum(layers) * (lungs.mask / len(layers)) if layers else None


def residual_map(lungs: Lungs, tensors: Sequence[Tensor]) -> Array | None:
    """What none of the anomaly models could reproduce."""
    layers = [_in_place(tensor, tensor.values[0], lungs) for tensor in having(tensors, Role.RESIDUAL_MAP)]
    return np.min(layers, 0) / _FULL_RESIDUAL if layers else None


def _for_target(head: ClassHead, lungs: Lungs, tensors: Sequence[Tensor]) -> Iterator[Array]:
    """Each member's share of where the target outweighs the classes that do not look like it."""
    unlike = [name for name in head.names if name not in (head.target, head.lookalike)] or [head.lookalike]
    contrast = np.isin(head.names, head.target) - np.isin(head.names, unlike) / len(unlike)
    for member, weights in zip(having(tensors, Role.CLASS_LOGITS), head.fusion.weights, strict=True):
        for tensor in _maps_of(member, tensors):
            by_class = align(tensor.values, tensor.labels, head.names, head.target)
            yield _in_place(tensor, _smoothed(np.tensordot(contrast @ weights, by_class, 1)), lungs)


def _for_findings(release: Release, lungs: Lungs, tensors: Sequence[Tensor]) -> Iterator[Array]:
    """How far each place lies over a finding's threshold, for the findings that the whole film passes it for."""
    for member in having(tensors, Role.FINDING_LOGITS):
        for tensor in _maps_of(member, tensors):
            for name, log_odds, by_place in zip(member.labels, member.values, tensor.values, strict=True):
                calibration = release.heads.findings[name]
                if calibration and calibration.probability(log_odds) >= calibration.threshold:
                    over = calibration.slope * by_place + calibration.intercept - logit(calibration.threshold)
                    yield _in_place(tensor, _smoothed(over), lungs)
            yield np.zeros((SIZE, SIZE), np.float32)  # with no finding, the map is there but dark


def _maps_of(member: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    """The activation map that goes with some logits, if their model gives one."""
    maps = having(tensors, Role.ACTIVATION_MAP)
    return [tensor for tensor in maps if tensor.model is member.model and tensor.labels == member.labels]


def _smoothed(coarse: Array) -> Array:
    return cv2.resize(coarse, (CROP, CROP), interpolation=cv2.INTER_CUBIC)


def _in_place(tensor: Tensor, heat: Array, lungs: Lungs) -> Array:
    """A model's map of its own input, over the upright pixels."""
    return lungs.crop.spread(heat) if tensor.model.input.crops else resize(heat, (SIZE, SIZE))
