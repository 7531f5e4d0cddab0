"""A recipe's optimiser, and the schedule of its learning rate."""

import math
import warnings
from typing import Any

from timm.optim import create_optimizer_v2  # type: ignore[attr-defined]
from torch.optim import Optimizer, lr_scheduler

from lungate_training.models.base import Model
from lungate_training.models.recipe import Recipe

_OPTIMISERS: dict[str, dict[str, Any]] = {
    "adamw": {"opt": "adamw", "fused": True},
    "adam": {"opt": "adam", "betas": (0.5, 0.999), "fused": True},  # with the short memory that GANs need
    "rmsprop": {"opt": "rmsprop", "momentum": 0},
    "sgd": {"opt": "momentum"},  # timm's "sgd" is Nesterov's
}
_WARM_UP = 0.05  # of the steps


def make_optimiser(recipe: Recipe, model: Model) -> Optimizer:
    groups: Any = model.parameter_groups(recipe.learning_rate)
    return create_optimizer_v2(groups, weight_decay=recipe.weight_decay, **_OPTIMISERS[recipe.optimiser])


def make_scheduler(recipe: Recipe, optimiser: Optimizer, steps: int, done: int = 0) -> lr_scheduler.LRScheduler:
    """The schedule of a run of `steps`, after `done` of them. It is replayed, so a saved state need not hold it."""
    scheduler: lr_scheduler.LRScheduler
    match recipe.schedule:
        case "cosine":
            rising = max(1, round(_WARM_UP * steps))
            cosine = lr_scheduler.CosineAnnealingLR(optimiser, steps)
            warm_up = lr_scheduler.LinearLR(optimiser, 1 / rising, total_iters=rising - 1)
            scheduler = lr_scheduler.ChainedScheduler([cosine, warm_up])
        case "halving":
            fifths = [math.ceil(steps * fifth / 5) for fifth in range(1, 5)]
            scheduler = lr_scheduler.MultiStepLR(optimiser, fifths, gamma=0.5)
        case "constant":
            scheduler = lr_scheduler.ConstantLR(optimiser, factor=1)
    with warnings.catch_warnings(action="ignore"):  # that the optimiser has not stepped yet
        for _ in range(done):
            scheduler.step()
    return scheduler
