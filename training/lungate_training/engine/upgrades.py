"""Reading what earlier versions stored."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from torch import Tensor, nn

from lungate.arrays import Array
from lungate.imaging.geometry import resize
from lungate_training.data.duplicates import near_duplicates
from lungate_training.data.films import Film

_RENAMED_SETTINGS = {"judge_rate": "discriminator_rate"}
_DROPPED_SETTINGS = {"adversarial_share", "child_weight", "children"}  # they shaped the training, and no output
_RENAMED_LAYERS = {"judges.": "discriminators."}


def upgrade_record(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not say which films a model learned from."""
    if stored.get("format") != 1:
        return stored
    model = {
        _RENAMED_SETTINGS.get(name, name): value
        for name, value in stored["recipe"]["model"].items()
        if name not in _DROPPED_SETTINGS
    }
    return stored | {"format": 2, "recipe": stored["recipe"] | {"model": model}, "fingerprints": None}


def upgrade_weights(network: nn.Module, weights: dict[str, Tensor], prefix: str, *_: object) -> None:
    """A hook for `load_state_dict`, so that it serves checkpoints and Accelerate's saved states alike."""
    for old, new in _RENAMED_LAYERS.items():
        for name in [name for name in weights if name.startswith(prefix + old)]:
            weights[name.replace(prefix + old, prefix + new, 1)] = weights.pop(name)


def near_duplicates_of_format_1(some: Sequence[Film], others: Sequence[Film]) -> list[tuple[Film, Film]]:
    """Format 1 asked for a closer likeness than fingerprints do, and so left fewer films out of a run."""
    return [(one, other) for one, other in near_duplicates(some, others) if _detail(one) @ _detail(other) > 0.9]


def _detail(film: Film) -> Array:
    small = resize(film.image().pixels[32:-32, 32:-32], (48, 48))
    detail = small - cv2.GaussianBlur(small, (0, 0), 1.5)
    detail = np.tanh(detail / (np.abs(detail).mean() + 1e-9)).ravel()
    return detail / (np.linalg.norm(detail) + 1e-9)
