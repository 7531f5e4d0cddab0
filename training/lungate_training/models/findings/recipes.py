"""A classifier of whatever findings a manifest has."""

from collections.abc import Iterator

from lungate_training.models.backbones import Backbone
from lungate_training.models.findings.config import FindingsConfig
from lungate_training.models.recipe import Recipe


def recipes(quick: bool) -> Iterator[Recipe]:
    recipe = Recipe(
        name="findings",
        about="A ResNet-18 on the whole film, with one sigmoid for each of the manifest's findings.",
        model=FindingsConfig(backbone=Backbone(name="resnet18.tv_in1k")),
        epochs=10,
        learning_rate=3e-4,
        weight_decay=0.05,
    )
    yield recipe.replace(steps=400).replace_in_model(size=128) if quick else recipe
