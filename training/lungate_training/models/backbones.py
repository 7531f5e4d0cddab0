"""The convolutional part of a classifier or segmenter: a published network, or the database-bias paper's own."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import timm
import torch
import torchvision
from pydantic import PositiveInt
from torch import Tensor, nn

from lungate.errors import LungateError
from lungate_training.models.blocks import Stages
from lungate_training.models.config import Config


class Backbone(Config):
    name: str  # in timm, with its pretrained tag; or alexnet, squeezenet1_0, model-a or model-b
    stages: PositiveInt = 5  # of timm's networks, where each halves the picture; later ones are dropped
    weights: str = "imagenet"  # or a local file, or "random"

    def build(self, *, pretrained: bool) -> nn.Module:
        """A network that gives a list of feature maps, from fine to coarse."""
        if self.name in _OWN:
            return _OWN[self.name]()
        weights = self.weights if pretrained else "random"
        try:
            if self.name in ("alexnet", "squeezenet1_0"):
                return _from_torchvision(self.name, weights)
            if self.name.startswith("vgg"):
                network = _from_timm(self.name, weights)
                return Chain(network.features, [network.pre_logits.fc1, network.pre_logits.fc2])
            return _from_timm(self.name, weights, features_only=True, out_indices=range(self.stages))
        except (OSError, RuntimeError) as error:
            raise LungateError(
                f"{self.name} could not be loaded with {weights} weights ({error}). Give a local file with "
                "--set model.backbone.weights=FILE, or start from nothing with model.backbone.weights=random."
            ) from error


class Chain(Stages):
    """A network without branches, cut into stages at its pooling layers."""

    def __init__(self, layers: nn.Sequential, dense: list[Any]) -> None:
        cuts = sorted({0, len(layers)} | {at + 1 for at, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)})
        super().__init__(layers[start:end] for start, end in pairwise(cuts))
        self.dense = dense  # its own hidden layers, for a head that keeps them


def _from_timm(name: str, weights: str, **options: Any) -> Any:
    if weights not in ("imagenet", "random"):
        options["pretrained_cfg_overlay"] = {"file": weights}
    return timm.create_model(name, pretrained=weights != "random", in_chans=1, **options)


def _from_torchvision(name: str, weights: str) -> Chain:
    network: Any = torchvision.models.get_model(name, weights="DEFAULT" if weights == "imagenet" else None)
    if weights == "random":
        for layer in network.modules():  # AlexNet's usual start fades a picture away within its eight layers
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
    elif weights != "imagenet":
        network.load_state_dict(timm.models.load_state_dict(weights))
    first = network.features[0]
    first.weight, first.in_channels = nn.Parameter(first.weight.sum(1, keepdim=True)), 1
    return Chain(network.features, [layer for layer in network.classifier if isinstance(layer, nn.Linear)][:-1])


def _pooled(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(3), nn.ReLU())


def _model_a() -> Stages:
    return Stages([nn.BatchNorm2d(1), _pooled(1, 16), _pooled(16, 32)])


class _ModelB(nn.ModuleList):
    """Three like branches, side by side."""

    def __init__(self) -> None:
        def fire() -> nn.Module:
            return torchvision.models.squeezenet.Fire(16, 8, 8, 8)

        super().__init__(
            nn.Sequential(nn.BatchNorm2d(1), _pooled(1, 16), fire(), fire(), _pooled(16, 16)) for _ in "abc"
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        return [torch.cat([branch(image) for branch in self], 1)]


_OWN: dict[str, Callable[[], nn.Module]] = {"model-a": _model_a, "model-b": _ModelB}
