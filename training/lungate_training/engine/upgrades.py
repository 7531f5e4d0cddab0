"""Reading what earlier versions stored."""

from typing import Any

from torch import Tensor, nn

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
