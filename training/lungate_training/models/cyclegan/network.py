"""CycleGAN, as Morís et al. use it: it turns whole films of one class into the other's, to make more of both."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from lungate_training.models.base import Model
from lungate_training.models.blocks import as_in_dcgan, with_fixed_weights
from lungate_training.models.cyclegan.config import CycleganConfig, Design

CYCLE_WEIGHT, IDENTITY_WEIGHT = 10.0, 0.5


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
        down, returning = [nn.LeakyReLU(0.2), nn.Conv2d(outer, deeper, 4, 2, 1)], deeper
        if inner:
            down.append(_norm(deeper))
            returning = 2 * deeper  # the inner level's output, beside its input
        up = [nn.ReLU(), nn.ConvTranspose2d(returning, outer, 4, 2, 1), _norm(outer)]
        inner = [_Skip(*down, *inner, *up)]
    last = nn.ConvTranspose2d(2 * width, 1, 4, 2, 1)
    return nn.Sequential(nn.Conv2d(1, width, 4, 2, 1), *inner, nn.ReLU(), last, nn.Tanh())


def _generator(design: Design, width: int) -> nn.Sequential:
    family, number = design.split("-")
    return _unet(int(number).bit_length() - 1, width) if family == "unet" else _resnet(int(number), width)


def patchgan(width: int) -> nn.Sequential:
    """It tells real from fake for each 70 x 70 patch."""
    layers = nn.Sequential(nn.Conv2d(1, width, 4, 2, 1), nn.LeakyReLU(0.2))
    for inputs, stride in ((width, 2), (2 * width, 2), (4 * width, 1)):
        layers.extend([nn.Conv2d(inputs, 2 * inputs, 4, stride, 1), _norm(2 * inputs), nn.LeakyReLU(0.2)])
    return layers.append(nn.Conv2d(8 * width, 1, 4, 1, 1))


class Cyclegan(Model):
    def __init__(self, config: CycleganConfig, classes: Sequence[str], pretrained: bool) -> None:
        super().__init__()
        self.generators = nn.ModuleList(_generator(config.generator, config.width) for _ in config.pair)
        self.discriminators = nn.ModuleList(patchgan(config.width) for _ in config.pair)
        as_in_dcgan(self)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(generator(image) for generator in self.generators)

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        real, terms = (batch["a"], batch["b"]), []
        for side, (generator, discriminator) in enumerate(zip(self.generators, self.discriminators, strict=True)):
            own, other = real[side], real[1 - side]
            fake, same = generator(torch.cat([other, own])).float().chunk(2)
            on_fake, on_real = discriminator(torch.cat([fake.detach(), own])).float().chunk(2)
            terms.append({
                "generator": (with_fixed_weights(discriminator, fake) - 1).square().mean(),
                "discriminator": (on_fake.square().mean() + (on_real - 1).square().mean()) / 2,
                "cycle": CYCLE_WEIGHT * (self.generators[1 - side](fake) - other).abs().mean(),
                "identity": CYCLE_WEIGHT * IDENTITY_WEIGHT * (same - own).abs().mean(),
            })  # fmt: skip
        return {name: terms[0][name] + terms[1][name] for name in terms[0]}
