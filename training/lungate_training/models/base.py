"""What the trainer asks of every network."""

from typing import Any

from torch import Tensor, nn


class Model(nn.Module):
    """`forward` is the graph that is served, whose outputs the config names. `losses` is how it learns."""

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        """Named terms, whose sum is minimised. `progress` runs from 0 to 1 over the training."""
        raise NotImplementedError

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        return [{"params": [weight for weight in self.parameters() if weight.requires_grad], "lr": rate}]

    def freeze(self, share: float) -> None:
        """Training mode, with this share of the layers fixed, counting from the input. The last one always learns."""
        layers = [layer for layer in self.train().modules() if list(layer.parameters(recurse=False))]
        for layer in layers[: min(round(share * len(layers)), len(layers) - 1)]:
            layer.eval().requires_grad_(False)
