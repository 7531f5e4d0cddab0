"""CycleGAN, as Morís et al. use it: it turns whole films of one class into the other's, to make more of both."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.imaging.geometry import resize
from lungate.imaging.image import SIZE
from lungate.releases.model import Input
from lungate_training.data.films import Film
from lungate_training.models.base import Batch, Lessons, Model, ModelConfig, TrainingSet
from lungate_training.models.blocks import as_in_dcgan, with_fixed_weights

CYCLE_WEIGHT, IDENTITY_WEIGHT = 10.0, 0.5
Design = Literal["unet-128", "unet-256", "resnet-6", "resnet-9"]


class CycleganConfig(ModelConfig):
    kind: Literal["cyclegan"] = "cyclegan"
    pair: tuple[str, str] = ("normal", "covid")
    generator: Design = "resnet-9"
    size: int = Field(256, ge=32, le=SIZE, multiple_of=4)
    width: PositiveInt = 64

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.generator.startswith("unet") and self.size % (least := int(self.generator[-3:])):
            raise ValueError(f"the size of a {self.generator} must be a multiple of {least}")
        return self

    @property
    def input(self) -> Input:
        return Input(reads="film", size=(self.size, self.size), normalisation="fixed", mean=(0.5,), std=(0.5,))

    def build(self, classes: Sequence[str], *, pretrained: bool = False) -> "Cyclegan":
        return Cyclegan(self)

    def image(self, film: Film) -> Array:
        """From -1 to 1 and otherwise unchanged, so that what is made from it reads as any film does."""
        pixels = resize(film.image().pixels, (self.size, self.size))
        return (2 * (pixels - pixels.min()) / (np.ptp(pixels) + 1e-6) - 1)[None]

    def lessons(self, data: TrainingSet) -> Lessons:
        a, b = ([film for film in data.films if film.label == label] for label in self.pair)
        if not (a and b) or a == b:
            raise LungateError(f"the training split lacks two classes {' and '.join(self.pair)}: see model.pair")
        return Lessons(a + b, _Batches(self, a, b), max(len(a), len(b)))


class _Batches:
    def __init__(self, config: CycleganConfig, a: Sequence[Film], b: Sequence[Film]) -> None:
        self.config, self.sides = config, {"a": a, "b": b}

    def __call__(self, rng: Generator, count: int) -> Batch:
        return {
            side: np.stack([self.config.image(films[pick]) for pick in rng.integers(len(films), size=count)])
            for side, films in self.sides.items()
        }


def _norm(channels: int) -> nn.Module:
    return nn.InstanceNorm2d(channels)


def _mirrored(inputs: int, outputs: int, kernel: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, padding_mode="reflect")


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(_mirrored(width, width, 3), _norm(width), nn.ReLU(), _mirrored(width, width, 3), _norm(width))

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def _resnet(blocks: int, width: int) -> nn.Sequential:
    down = [_mirrored(1, width, 7), nn.Conv2d(width, 2 * width, 3, 2, 1), nn.Conv2d(2 * width, 4 * width, 3, 2, 1)]
    up = [nn.ConvTranspose2d(2 * times * width, times * width, 3, 2, 1, 1) for times in (2, 1)]

    def active(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
        return nn.Sequential(layer, _norm(layer.out_channels), nn.ReLU())

    middle = [_Residual(4 * width) for _ in range(blocks)]
    return nn.Sequential(*map(active, down), *middle, *map(active, up), _mirrored(width, 1, 7), nn.Tanh())


class _Skip(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, super().forward(features)], 1)


def _unet(halvings: int, width: int) -> nn.Sequential:
    """Built from the innermost level, which may be one pixel and so is not normalised."""
    inner: list[nn.Module] = []
    for outer, deeper in reversed(list(pairwise(width * min(2**level, 8) for level in range(halvings)))):
        down = [nn.LeakyReLU(0.2), nn.Conv2d(outer, deeper, 4, 2, 1), *[_norm(deeper)] * bool(inner)]
        up = [nn.ReLU(), nn.ConvTranspose2d(deeper * (1 + bool(inner)), outer, 4, 2, 1), _norm(outer)]
        inner = [_Skip(*down, *inner, *up)]
    last = nn.ConvTranspose2d(2 * width, 1, 4, 2, 1)
    return nn.Sequential(nn.Conv2d(1, width, 4, 2, 1), *inner, nn.ReLU(), last, nn.Tanh())


def _generator(design: Design, width: int) -> nn.Sequential:
    family, number = design.split("-")
    return _unet(int(number).bit_length() - 1, width) if family == "unet" else _resnet(int(number), width)


def patchgan(width: int) -> nn.Sequential:
    """A verdict on each 70 x 70 patch."""
    layers = nn.Sequential(nn.Conv2d(1, width, 4, 2, 1), nn.LeakyReLU(0.2))
    for inputs, stride in ((width, 2), (2 * width, 2), (4 * width, 1)):
        layers.extend([nn.Conv2d(inputs, 2 * inputs, 4, stride, 1), _norm(2 * inputs), nn.LeakyReLU(0.2)])
    return layers.append(nn.Conv2d(8 * width, 1, 4, 1, 1))


class Cyclegan(Model):
    OUTPUTS = ("as_first", "as_second")

    def __init__(self, config: CycleganConfig) -> None:
        super().__init__()
        self.generators = nn.ModuleList(_generator(config.generator, config.width) for _ in config.pair)
        self.judges = nn.ModuleList(patchgan(config.width) for _ in config.pair)
        as_in_dcgan(self)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(generator(image) for generator in self.generators)

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        real, terms = (batch["a"], batch["b"]), []
        for side, (generator, judge) in enumerate(zip(self.generators, self.judges, strict=True)):
            own, other = real[side], real[1 - side]
            fake, same = generator(torch.cat([other, own])).float().chunk(2)
            on_fake, on_real = judge(torch.cat([fake.detach(), own])).float().chunk(2)
            terms.append({
                "generator": (with_fixed_weights(judge, fake) - 1).square().mean(),
                "discriminator": (on_fake.square().mean() + (on_real - 1).square().mean()) / 2,
                "cycle": CYCLE_WEIGHT * (self.generators[1 - side](fake) - other).abs().mean(),
                "identity": CYCLE_WEIGHT * IDENTITY_WEIGHT * (same - own).abs().mean(),
            })  # fmt: skip
        return {name: terms[0][name] + terms[1][name] for name in terms[0]}
