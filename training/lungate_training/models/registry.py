"""The named recipes: the starter release's, then each paper's at its own settings. `quick` scales one to two cores."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, get_args

from lungate_training.models.backbones import Backbone
from lungate_training.models.classifier.network import ClassifierConfig
from lungate_training.models.cyclegan.network import CycleganConfig, Design
from lungate_training.models.randgan.network import RandganConfig
from lungate_training.models.recipe import Recipe
from lungate_training.models.segmenter.network import SegmenterConfig

# As the papers train: on labels as they come, whatever source they give away.
_usual = partial(ClassifierConfig, reads="film", within_sources=False, class_weights=False, haze=0, head_rate=1)
_THREE = ("covid", "normal", "pneumonia")
_COVID_OR_NOT = ("covid", "normal+pneumonia")
_UNET: dict[str, Any] = {"backbone": None, "size": 256, "widths": (256, 128, 64, 32)}
_QUICK_UNET = ("model.size=96", "model.widths=64,32,16,8", "learning_rate=4e-3", "steps=700")


def _starter() -> Iterator[Recipe]:
    yield Recipe(
        name="lung-unet",
        about="The starter's lung masks in both styles, and its gate.",
        model=SegmenterConfig(unseen_kinds=("hand",)),
        steps=2200,
        learning_rate=4e-3,
        weight_decay=0.02,
    )
    yield Recipe(
        name="resnet18",
        about="The starter's ResNet-18, less its last stage. It sees no COVID film, and serves the anomaly score.",
        model=ClassifierConfig(
            backbone=Backbone(name="resnet18.tv_in1k", stages=4), size=128, blind_to_lookalikes=True
        ),
        steps=400,
        learning_rate=3e-4,
        weight_decay=0.05,
    )
    mobilenet = partial(Recipe, steps=400, learning_rate=4e-4, weight_decay=0.05)
    backbone = Backbone(name="mobilenetv3_large_100.ra_in1k")
    yield mobilenet(
        name="mobilenet", about="The starter's MobileNetV3, on every class.", model=ClassifierConfig(backbone=backbone)
    )
    yield mobilenet(
        name="whole-film",
        about="The same trained as the papers train. It scores high by learning the source.",
        model=_usual(backbone=backbone, learns=_THREE, class_weights=True, head_rate=5, retone=0.3),
        steps=1000,
        learning_rate=8e-4,
    )


def _four_cnns() -> Iterator[Recipe]:
    networks = {
        "alexnet": ("AlexNet", "alexnet", 128),
        "vgg11": ("VGG-11 with batch norm", "vgg11_bn.tv_in1k", 64),
        "squeezenet": ("SqueezeNet", "squeezenet1_0", 128),
        "densenet121": ("DenseNet-121", "densenet121.tv_in1k", 128),
    }
    for name, (title, backbone, small) in networks.items():
        yield Recipe(
            name=name,
            about=f"four-cnns: {title}, with only its last layer trained, for COVID against pneumonia.",
            model=_usual(
                backbone=Backbone(name=backbone),
                size=224,
                keep_dense=name in ("alexnet", "vgg11"),
                dropout=0 if name == "densenet121" else 0.5,
                learns=("covid", "pneumonia"),
                augmentation="flips",
            ),
            epochs=30,
            batch_size=8,
            optimiser="sgd",
            schedule="constant",
            frozen=1,
            quick=(f"model.size={small}", "epochs=4"),
        )


def _database_bias() -> Iterator[Recipe]:
    for name, about, size, batch in (
        ("a", "two convolutions", 768, 32),
        ("b", "three branches of fire layers", 1536, 2),
    ):
        yield Recipe(
            name=f"model-{name}",
            about=f"database-bias: Model {name.upper()}, {about}, from nothing, with COVID films 24-fold.",
            model=_usual(
                backbone=Backbone(name=f"model-{name}", weights="random"),
                size=size,
                dense=(64, 32),
                dropout=0.2,
                learns=_THREE,
                augmentation="24-fold",
            ),
            epochs=50,
            patience=5,
            batch_size=batch,
            schedule="halving",
            quick=("model.size=96", "batch_size=32", "steps=1000", "epochs=20"),
        )


def _randgan() -> Iterator[Recipe]:
    unet = partial(Recipe, model=SegmenterConfig(**_UNET, inception=True), epochs=100, batch_size=16, quick=_QUICK_UNET)
    yield unet(name="inception-unet", about="randgan: the inception-residual U-Net.", sources=("montgomery",))
    yield unet(
        name="inception-unet-transfer",
        about="randgan: the same on every source, from --init, with its first quarter frozen.",
        frozen=0.25,
    )
    narrow = ("model.size=64", "model.width=12", "model.judge_rate=1", "optimiser=adam", "learning_rate=6e-4")
    for family, about in (("randgan", "RANDGAN"), ("anogan", "AnoGAN, a plain DCGAN,")):
        for label in ("normal", "pneumonia"):
            yield Recipe(
                name=f"{family}-{label}",
                about=f"randgan: {about} of adults' {label} films.",
                model=RandganConfig(label=label, randomised=family == "randgan", size=128, width=32, judge_rate=2),
                steps=60_000,
                optimiser="rmsprop",
                learning_rate=2e-5,
                schedule="constant",
                quick=(*narrow, "steps=2400"),
            )


def _cyclegan() -> Iterator[Recipe]:
    for design in get_args(Design):
        small = design[-3:] if design.startswith("unet") else 64
        yield Recipe(
            name=f"cyclegan-{design}",
            about=f"cyclegan-oversampling: a CycleGAN with {design} generators, between the classes of model.pair.",
            model=CycleganConfig(generator=design),
            epochs=250,
            batch_size=1,
            optimiser="adam",
            learning_rate=2e-4,
            schedule="constant",
            quick=(f"model.size={small}", "model.width=12", "learning_rate=5e-4", "steps=1800"),
        )
    backbone = Backbone(name="densenet161.tv_in1k")
    yield Recipe(
        name="densenet161",
        about="cyclegan-oversampling: DenseNet-161 for COVID against the rest. Add films with --synthetic.",
        model=_usual(backbone=backbone, size=256, dropout=0, learns=_COVID_OR_NOT, augmentation="none"),
        epochs=200,
        batch_size=4,
        optimiser="sgd",
        learning_rate=0.01,
        schedule="constant",
        quick=("model.size=64", "batch_size=16", "learning_rate=3e-3", "schedule=cosine", "steps=100"),
    )


def _xraycovidetector() -> Iterator[Recipe]:
    about, model = "xraycovidetector: the plain U-Net.", SegmenterConfig(**_UNET)
    yield Recipe(name="unet", about=about, model=model, epochs=100, batch_size=16, quick=_QUICK_UNET)
    stages = {
        "pneumonia": (("pneumonia", "normal"), "from ImageNet to pneumonia"),
        "covid": (_COVID_OR_NOT, "on to COVID, with --init of the former"),
    }
    for name, (learns, about) in stages.items():
        yield Recipe(
            name=f"vgg16-{name}",
            about=f"xraycovidetector: VGG-16 on the lungs, {about}.",
            model=_usual(
                backbone=Backbone(name="vgg16.tv_in1k"),
                reads="lungs",
                size=224,
                dense=(256,),
                dropout=0.5,
                learns=learns,
                class_weights=True,
                retone=0.5,
            ),
            epochs=20,
            batch_size=100,
            learning_rate=1e-4,
            frozen=2 / 3,  # four of its five blocks
            quick=("model.size=96", "batch_size=32", "steps=150"),
        )


RECIPES = {
    recipe.name: recipe
    for family in (_starter, _four_cnns, _database_bias, _randgan, _cyclegan, _xraycovidetector)
    for recipe in family()
}


def make(name: str, quick: bool = False, settings: Sequence[str] = ()) -> Recipe:
    recipe = RECIPES[name]
    return recipe.changed([*(recipe.quick if quick else ()), *settings])
