"""The starter's segmenter, and then the papers' U-Nets."""

from collections.abc import Iterator

from lungate_training.models.recipe import Recipe
from lungate_training.models.segmenter.config import SegmenterConfig


def recipes(quick: bool) -> Iterator[Recipe]:
    yield Recipe(
        name="lung-unet",
        about="The starter's lung masks in both styles, and its gate.",
        model=SegmenterConfig(unseen_kinds=("hand",)),
        steps=2200,
        learning_rate=4e-3,
        weight_decay=0.02,
    )
    unet = Recipe(
        name="unet",
        about="xraycovidetector: the plain U-Net.",
        model=SegmenterConfig(backbone=None, size=256, widths=(256, 128, 64, 32)),
        epochs=100,
        batch_size=16,
    )
    if quick:
        unet = unet.replace(learning_rate=4e-3, steps=700).replace_in_model(size=96, widths=(64, 32, 16, 8))
    yield unet
    inception = unet.replace_in_model(inception=True)
    yield inception.replace(
        name="inception-unet", about="randgan: the inception-residual U-Net.", sources=("montgomery",)
    )
    yield inception.replace(
        name="inception-unet-transfer",
        about="randgan: the same on every source, from --init, with its first quarter frozen.",
        frozen=0.25,
    )
