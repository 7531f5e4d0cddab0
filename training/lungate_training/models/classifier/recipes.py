"""The starter's classifier and others like it, and then each paper's."""

from collections.abc import Iterator
from functools import partial

from lungate_training.models.backbones import Backbone
from lungate_training.models.classifier.config import ClassifierConfig
from lungate_training.models.recipe import Recipe

# As the papers train: on whole films, and on labels as they come, whatever source they give away.
_as_in_papers = partial(ClassifierConfig, reads="film", within_sources=False, class_weights=False, haze=0, head_rate=1)
_THREE_CLASSES = ("covid", "normal", "pneumonia")
_COVID_OR_NOT = ("covid", "normal+pneumonia")


def recipes(quick: bool) -> Iterator[Recipe]:
    yield from _starter()
    yield from _four_cnns(quick)
    yield from _database_bias(quick)
    yield _cyclegan_oversampling(quick)
    yield from _xraycovidetector(quick)


def _starter() -> Iterator[Recipe]:
    resnet, mobilenet = Backbone(name="resnet18.tv_in1k", stages=4), Backbone(name="mobilenetv3_large_100.ra_in1k")
    small = Backbone(name="mobilenetv4_conv_small.e2400_r224_in1k", stages=4)
    yield Recipe(
        name="classifier",
        about="The starter's MobileNetV4, less its last stage. It sees no COVID film, and serves the anomaly score.",
        model=ClassifierConfig(backbone=small, size=128, feature_stage=4, blind_to_lookalikes=True, marks=0.15),
        steps=900,
        learning_rate=7e-4,
        weight_decay=0.05,
        for_int8=True,
    )
    yield Recipe(
        name="resnet18",
        about="The same with a ResNet-18, in a short run.",
        model=ClassifierConfig(backbone=resnet, size=128, blind_to_lookalikes=True),
        steps=400,
        learning_rate=3e-4,
        weight_decay=0.05,
    )
    yield Recipe(
        name="mobilenet",
        about="A MobileNetV3, on every class.",
        model=ClassifierConfig(backbone=mobilenet),
        steps=400,
        learning_rate=4e-4,
        weight_decay=0.05,
    )
    yield Recipe(
        name="whole-film",
        about="The same trained as the papers train. It scores high by learning the source.",
        model=_as_in_papers(backbone=mobilenet, learns=_THREE_CLASSES, class_weights=True, head_rate=5, retone=0.3),
        steps=1000,
        learning_rate=8e-4,
        weight_decay=0.05,
    )


def _four_cnns(quick: bool) -> Iterator[Recipe]:
    for name, title, backbone, quick_size in (
        ("alexnet", "AlexNet", "alexnet", 128),
        ("vgg11", "VGG-11 with batch norm", "vgg11_bn.tv_in1k", 64),
        ("squeezenet", "SqueezeNet", "squeezenet1_0", 128),
        ("densenet121", "DenseNet-121", "densenet121.tv_in1k", 128),
    ):
        yield Recipe(
            name=name,
            about=f"four-cnns: {title}, with only its last layer trained, for COVID against pneumonia.",
            model=_as_in_papers(
                backbone=Backbone(name=backbone),
                size=quick_size if quick else 224,
                keep_dense=name in ("alexnet", "vgg11"),
                dropout=0 if name == "densenet121" else 0.5,
                learns=("covid", "pneumonia"),
                augmentation="flips",
            ),
            epochs=4 if quick else 30,
            batch_size=8,
            optimiser="sgd",
            schedule="constant",
            frozen=1,
        )


def _database_bias(quick: bool) -> Iterator[Recipe]:
    for name, title, size, batch_size in (
        ("model-a", "Model A, two convolutions", 768, 32),
        ("model-b", "Model B, three branches of fire layers", 1536, 2),
    ):
        recipe = Recipe(
            name=name,
            about=f"database-bias: {title}, from nothing, with COVID films 24-fold.",
            model=_as_in_papers(
                backbone=Backbone(name=name, weights="random"),
                size=96 if quick else size,
                dense=(64, 32),
                dropout=0.2,
                learns=_THREE_CLASSES,
                augmentation="24-fold",
            ),
            epochs=50,
            patience=5,
            batch_size=batch_size,
            schedule="halving",
        )
        yield recipe.replace(batch_size=32, steps=1000, epochs=20) if quick else recipe


def _cyclegan_oversampling(quick: bool) -> Recipe:
    recipe = Recipe(
        name="densenet161",
        about="cyclegan-oversampling: DenseNet-161 for COVID against the rest. Add films with --synthetic.",
        model=_as_in_papers(
            backbone=Backbone(name="densenet161.tv_in1k"),
            size=64 if quick else 256,
            dropout=0,
            learns=_COVID_OR_NOT,
            augmentation="none",
        ),
        epochs=200,
        batch_size=4,
        optimiser="sgd",
        learning_rate=0.01,
        schedule="constant",
    )
    return recipe.replace(batch_size=16, learning_rate=3e-3, schedule="cosine", steps=100) if quick else recipe


def _xraycovidetector(quick: bool) -> Iterator[Recipe]:
    for name, about, learns in (
        ("vgg16-pneumonia", "from ImageNet to pneumonia", ("pneumonia", "normal")),
        ("vgg16-covid", "on to COVID, with --init of the former", _COVID_OR_NOT),
    ):
        recipe = Recipe(
            name=name,
            about=f"xraycovidetector: VGG-16 on the lungs, {about}.",
            model=_as_in_papers(
                backbone=Backbone(name="vgg16.tv_in1k"),
                reads="lungs",
                size=96 if quick else 224,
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
        )
        yield recipe.replace(batch_size=32, steps=150) if quick else recipe
