"""The model of lung opacity."""

from collections.abc import Iterator

from lungate_training.models.backbones import Backbone
from lungate_training.models.opacity.config import OpacityConfig
from lungate_training.models.recipe import Recipe


def recipes(quick: bool) -> Iterator[Recipe]:
    recipe = Recipe(
        name="opacity",
        about="A ResNet-18, less its last stage, that finds lung opacity, maps it, and scores each lung's extent.",
        model=OpacityConfig(backbone=Backbone(name="resnet18.tv_in1k", stages=4)),
        steps=1000,
        learning_rate=5e-4,
        weight_decay=0.05,
    )
    yield recipe.replace(steps=400).replace_in_model(size=128) if quick else recipe
