"""Quantisation-aware training: a network learns under the rounding that int8 will bring, and so keeps its answers."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

FROM = 0.6  # the share of a run that passes before this begins
_WEIGHT_LEVELS = 64  # on either side of 0, as export's quantiser has them
_ACTIVATION_LEVELS = 100  # int8 has 255, but it also rounds between the layers' inputs, where this does not reach


@torch.no_grad()
def round_weights(model: nn.Module) -> None:
    """Each output channel has its own scale, so the weights stay rounded when batch normalisation is folded in."""
    for layer in _convolutions(model):
        step = layer.weight.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / _WEIGHT_LEVELS
        layer.weight.div_(step).round_().mul_(step)


@contextmanager
def as_in_int8(model: nn.Module) -> Iterator[None]:
    """Gradients found in here apply to the exact weights, which come back at the end."""
    layers = _convolutions(model)
    exact = [layer.weight.detach().clone() for layer in layers]
    round_weights(model)
    hooks = [layer.register_forward_pre_hook(_with_rounding_noise) for layer in layers]
    try:
        yield
    finally:
        for layer, weight, hook in zip(layers, exact, hooks, strict=True):
            hook.remove()
            layer.weight.data.copy_(weight)


def _with_rounding_noise(layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    """The noise grows with the range, and its gradient says so. That teaches the network to have no outliers."""
    (features,) = inputs
    # A few films stand for the batch, and all share one draw, since either over the whole batch doubles a step's time.
    few = features[:4]
    step = (few.amax() - few.amin()) / _ACTIVATION_LEVELS
    return features + step * torch.empty_like(features[:1]).uniform_(-0.5, 0.5)


def _convolutions(model: nn.Module) -> list[nn.Conv2d]:
    return [layer for layer in model.modules() if isinstance(layer, nn.Conv2d)]
