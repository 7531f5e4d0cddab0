"""Layers that several networks share."""

import torch
from torch import Tensor, nn
from torch.func import functional_call


def conv(inputs: int, outputs: int, kernel: int | tuple[int, int] = 3, stride: int = 1) -> nn.Sequential:
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    layer = nn.Conv2d(inputs, outputs, kernel, stride, ((rows - 1) // 2, (columns - 1) // 2), bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Stages(nn.ModuleList):
    """Layers in a row, which give every one's output."""

    def forward(self, features: Tensor) -> list[Tensor]:
        outputs = []
        for stage in self:
            features = stage(features)
            outputs.append(features)
        return outputs


def shapes(stages: nn.Module, size: int) -> list[torch.Size]:
    """The channels, rows and columns of each stage's output."""
    with torch.no_grad():
        found = [features.shape[1:] for features in stages.eval()(torch.zeros(1, 1, size, size))]
    stages.train()
    return found


def middle_features(stages: list[Tensor], stage: int = 3) -> Tensor:
    """One stage's mean, in which a film can be compared with the training films.

    The last stages keep little but the known classes, so nothing looks new in them. The first ones tell of the scanner.
    """
    return stages[:stage][-1].mean((2, 3))


def as_in_dcgan(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            nn.init.normal_(layer.weight, std=0.02)


def with_fixed_weights(discriminator: nn.Module, fake: Tensor) -> Tensor:
    """Its output for a generator's loss. Both networks step at once, so that loss must not reach its weights."""
    weights = {name: weight.detach() for name, weight in discriminator.named_parameters()}
    return functional_call(discriminator, weights, fake).float()


class Inception(nn.Module):
    """Four branches side by side (1x1; 1x3 and 3x1; 1x5 and 5x1; pooled), added to their input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        part = channels // 4

        def cross(reach: int) -> nn.Sequential:
            across = nn.Conv2d(channels, part, (1, reach), padding=(0, reach // 2))
            return nn.Sequential(across, nn.Conv2d(part, part, (reach, 1), padding=(reach // 2, 0)))

        pooled = nn.Sequential(nn.Conv2d(channels, part, 1), nn.AvgPool2d(3, 1, 1))
        self.branches = nn.ModuleList([nn.Conv2d(channels, part, 1), cross(3), cross(5), pooled])
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.norm(torch.cat([branch(features) for branch in self.branches], 1))).relu()
