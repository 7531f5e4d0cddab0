"""A recipe's optimiser and learning rate."""

import math

import torch

from lungate_training.models.base import Model
from lungate_training.models.recipe import Recipe


def make_optimiser(recipe: Recipe, model: Model) -> torch.optim.Optimizer:
    groups, decay = model.parameter_groups(recipe.learning_rate), recipe.weight_decay
    match recipe.optimiser:
        case "adamw":
            return torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        case "adam":  # with the short memory that GANs need
            return torch.optim.Adam(groups, betas=(0.5, 0.999), weight_decay=decay, fused=True)
        case "rmsprop":
            return torch.optim.RMSprop(groups, alpha=0.9, weight_decay=decay)
        case "sgd":
            return torch.optim.SGD(groups, momentum=0.9, weight_decay=decay)


def rate_factor(schedule: str, step: int, steps: int) -> float:
    """The share of the learning rate that a step takes."""
    if schedule == "cosine":
        return min(1.0, (step + 1) / (0.05 * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
    return 0.5 ** (5 * step // steps) if schedule == "halving" else 1.0
