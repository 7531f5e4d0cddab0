"""A RANDGAN and an AnoGAN for each known class. The starter has the quick RANDGANs."""

from collections.abc import Iterator

from lungate_training.models.randgan.config import RandganConfig
from lungate_training.models.recipe import Recipe


def recipes(quick: bool) -> Iterator[Recipe]:
    for family, title in (("randgan", "RANDGAN"), ("anogan", "AnoGAN, a plain DCGAN,")):
        for label in ("normal", "pneumonia"):
            recipe = Recipe(
                name=f"{family}-{label}",
                about=f"randgan: {title} of adults' {label} films.",
                model=RandganConfig(
                    label=label, randomised=family == "randgan", size=128, width=32, discriminator_rate=2
                ),
                steps=60_000,
                optimiser="rmsprop",
                learning_rate=2e-5,
                schedule="constant",
            )
            if quick:
                recipe = recipe.replace(steps=2400, optimiser="adam", learning_rate=6e-4)
                recipe = recipe.replace_in_model(size=64, width=12, discriminator_rate=1)
            yield recipe
