"""The starter's model of lung opacity, and the larger one that teaches it."""

from collections.abc import Iterator

from lungate_training.models.backbones import Backbone
from lungate_training.models.opacity.config import OpacityConfig
from lungate_training.models.recipe import Recipe


def recipes(quick: bool) -> Iterator[Recipe]:
    student = Recipe(
        name="opacity",
        about="The starter's MobileNetV2, which finds lung opacity, maps it, scores its extent and weighs its cause.",
        model=OpacityConfig(backbone=Backbone(name="mobilenetv2_100.ra_in1k"), size=160, blend=0.25, tilt=28),
        steps=6000,
        batch_size=128,
        learning_rate=1.5e-3,
        weight_decay=0.05,
        for_int8=True,
    )
    teacher = Recipe(
        name="opacity-teacher",
        about="The same with a ConvNeXt, which is too slow to serve: give it to `opacity` with --teacher.",
        model=OpacityConfig(
            backbone=Backbone(name="convnext_tiny.fb_in22k_ft_in1k", stages=4), size=224, marks=0.02, tilt=10
        ),
        steps=1200,
        batch_size=64,
        learning_rate=1.5e-4,
        weight_decay=0.05,
    )
    if quick:
        student = student.replace(steps=2400, batch_size=32, learning_rate=7e-4)
        teacher = teacher.replace(steps=300, batch_size=32).replace_in_model(size=160)
    yield from (student, teacher)
