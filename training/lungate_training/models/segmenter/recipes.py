"""The starter's segmenter, and then the papers' U-Nets."""

from collections.abc import Iterator

from lungate_training.models.backbones import Backbone
from lungate_training.models.recipe import Recipe
from lungate_training.models.segmenter.config import SegmenterConfig


def recipes(quick: bool) -> Iterator[Recipe]:
    starter = Recipe(
        name="segmenter",
        about="The starter's lung masks in both styles, and its gate, which also names what is wrong with a picture.",
        model=SegmenterConfig(
            backbone=Backbone(name="mobilenetv4_conv_small.e2400_r224_in1k"),
            widths=(48, 32, 24),
            unseen_kinds=("hand",),
            attributes=True,
            found_share=0.45,
        ),
        steps=5000,
        batch_size=128,
        learning_rate=4e-3,
        weight_decay=0.05,
        for_int8=True,
    )
    yield starter.replace(steps=3200, batch_size=32) if quick else starter
    yield Recipe(
        name="lung-unet",
        about="Lung masks in both styles and a plain gate, in a short run.",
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
