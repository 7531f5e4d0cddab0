"""From a backbone's last features to a class activation map, whose mean is the logits."""

from collections.abc import Sequence
from itertools import pairwise
from math import isqrt
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional


class LinearHead(nn.Conv2d):
    """The same linear layer at every position."""

    def __init__(self, channels: int, outputs: int, dropout: float) -> None:
        super().__init__(channels, outputs, 1)
        self.dropout = nn.Dropout2d(dropout)
        for weight in self.parameters():
            nn.init.zeros_(weight)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(self.dropout(features))


class DenseHead(nn.Module):
    """Dense layers over the flattened features."""

    def __init__(self, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        *hidden, last = (nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))
        self.hidden, self.last = nn.ModuleList(hidden), last

    @classmethod
    def keeping(cls, layers: Sequence[Any], outputs: int, dropout: float) -> Self:
        """A published network's own hidden layers, under a new last one."""
        head = cls([len(layers[-1].weight), outputs], dropout)
        for layer in layers:
            weight = layer.weight.flatten(1)
            head.hidden.append(linear := nn.Linear(weight.shape[1], len(weight), device="meta"))
            linear.weight, linear.bias = nn.Parameter(weight), layer.bias
        return head

    def forward(self, features: Tensor) -> Tensor:
        layers: list[Any] = list(self.hidden)
        side = isqrt(layers[0].in_features // features.shape[1])
        if side != features.shape[-1]:  # kept layers were made for 224 pixels
            features = functional.interpolate(features, (side, side), mode="bilinear")
        flat = self.dropout(features.flatten(1))
        outputs = []
        for layer in layers:
            flat = layer(flat).relu()
            outputs.append(flat)
        logits = self.last(flat)[..., None, None]
        if self.training:
            return logits
        # Around one film, the layers are linear. So each position's share is its features times the logit's slope.
        slope = self.last.weight
        for layer, output in zip(layers[::-1], outputs[::-1], strict=True):
            slope = (slope * torch.tanh(20 * output)[:, None]) @ layer.weight  # a soft step, which rounding cannot flip
        shares = (slope.unflatten(2, features.shape[1:]) * features[:, None]).sum(2) * side**2
        return logits + shares - shares.mean((2, 3), keepdim=True)
