"""The named recipes. Each is a function that returns a whole config; its docstring is its help."""

from collections.abc import Callable

from lungate_training.config import Recipe
from lungate_training.models.base import Backbone
from lungate_training.models.classifier import ClassifierConfig
from lungate_training.models.randgan import RandganConfig
from lungate_training.models.segmenter import SegmenterConfig


def lung_unet() -> Recipe:
    """Lung masks in both styles, and the gate."""
    model = SegmenterConfig(unseen_kinds=("hand",))
    return Recipe(name="lung-unet", model=model, steps=2200, learning_rate=4e-3, weight_decay=0.02)


def resnet18() -> Recipe:
    """ResNet-18 without its last stage. It sees no COVID film, and its features serve the anomaly score."""
    model = ClassifierConfig(backbone=Backbone(name="resnet18.tv_in1k", stages=4), size=128, blind_to_lookalikes=True)
    return Recipe(name="resnet18", model=model, steps=400, learning_rate=3e-4, weight_decay=0.05)


def mobilenet() -> Recipe:
    """MobileNetV3-Large, on every class."""
    model = ClassifierConfig(backbone=Backbone(name="mobilenetv3_large_100.ra_in1k"))
    return Recipe(name="mobilenet", model=model, steps=400, learning_rate=4e-4, weight_decay=0.05)


def _gan(name: str, model: RandganConfig) -> Recipe:
    return Recipe(name=name, model=model, steps=2400, optimiser="adam", learning_rate=6e-4, schedule="constant")


def randgan_normal() -> Recipe:
    """RANDGAN of adults' normal lungs."""
    return _gan("randgan-normal", RandganConfig(label="normal"))


def randgan_pneumonia() -> Recipe:
    """RANDGAN of adults' lungs with pneumonia."""
    return _gan("randgan-pneumonia", RandganConfig(label="pneumonia"))


def anogan_normal() -> Recipe:
    """AnoGAN, the plain DCGAN that RANDGAN is compared with, of normal lungs."""
    return _gan("anogan-normal", RandganConfig(label="normal", randomised=False))


def anogan_pneumonia() -> Recipe:
    """AnoGAN of lungs with pneumonia."""
    return _gan("anogan-pneumonia", RandganConfig(label="pneumonia", randomised=False))


_ALL = (
    lung_unet,
    resnet18,
    mobilenet,
    randgan_normal,
    randgan_pneumonia,
    anogan_normal,
    anogan_pneumonia,
)
RECIPES: dict[str, Callable[[], Recipe]] = {make().name: make for make in _ALL}
