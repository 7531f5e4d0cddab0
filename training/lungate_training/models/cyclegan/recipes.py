"""A CycleGAN for each of the paper's four generators."""

from collections.abc import Iterator
from typing import get_args

from lungate_training.models.cyclegan.config import CycleganConfig, Design
from lungate_training.models.recipe import Recipe

_QUICK_SIZES = {"unet-128": 128, "unet-256": 256, "resnet-6": 64, "resnet-9": 64}


def recipes(quick: bool) -> Iterator[Recipe]:
    for design in get_args(Design):
        recipe = Recipe(
            name=f"cyclegan-{design}",
            about=f"cyclegan-oversampling: a CycleGAN with {design} generators, between the classes of model.pair.",
            model=CycleganConfig(generator=design),
            epochs=250,
            batch_size=1,
            optimiser="adam",
            learning_rate=2e-4,
            schedule="constant",
        )
        if quick:
            recipe = recipe.replace(learning_rate=5e-4, steps=1800).replace_in_model(
                size=_QUICK_SIZES[design], width=12
            )
        yield recipe
