"""RANDGAN (Motamed et al.): a GAN of one class's lungs, which scores a film by how badly it can reproduce it.

The paper searches the latent space for 800 steps a film. Here an encoder learns to give that search's answer in one
pass, once the GAN is trained. `search` remains as the reference. Without `randomised`, this is AnoGAN.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lungate_training.models.base import Model
from lungate_training.models.blocks import Inception, as_in_dcgan, conv, with_fixed_weights
from lungate_training.models.randgan.config import RandganConfig

FEATURE_WEIGHT = 0.2
_ADVERSARIAL_SHARE = 0.65  # of the steps; the rest train the encoder


def _up(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def _down(inputs: int, outputs: int, *, norm: bool = False) -> nn.Sequential:
    layers = nn.Sequential(nn.Conv2d(inputs, outputs, 4, 2, 1))
    if norm:
        layers.append(nn.BatchNorm2d(outputs))
    return layers.append(nn.LeakyReLU(0.2))


class _MinibatchDeviation(nn.Module):
    """Shows the discriminator how varied a batch is. Without it, a narrow generator settles on one picture."""

    def forward(self, features: Tensor) -> Tensor:
        spread = (features.var(0) + 1e-8).sqrt().mean(0, keepdim=True)
        return torch.cat([features, spread.expand(len(features), -1, -1, -1)], 1)


class Randgan(Model):
    mean_code: Tensor

    def __init__(self, config: RandganConfig, classes: Sequence[str], pretrained: bool) -> None:
        super().__init__()
        self.config = config
        width, side = config.width, config.size // 16
        code = config.code if config.randomised else 0
        widths = [8 * width, 4 * width, 2 * width, width]
        self.coder = nn.Sequential()
        if config.randomised:
            self.coder.extend([conv(1, width, 4, 4), Inception(width), conv(width, width, 4, 4), Inception(width)])
            self.coder.extend([nn.Flatten(), nn.Linear(width * side**2, code), nn.Tanh()])
        self.generator = nn.Sequential(
            nn.Linear(config.latent + code, widths[0] * side**2), nn.Unflatten(1, (widths[0], side, side))
        )
        self.generator.extend([nn.BatchNorm2d(widths[0]), nn.ReLU()])
        for inputs, outputs in pairwise(widths):
            self.generator.append(_up(inputs, outputs))
            if config.randomised:
                self.generator.append(Inception(outputs))
        self.generator.extend([nn.ConvTranspose2d(width, 1, 4, 2, 1), nn.Tanh()])
        # The discriminator's four layers, in two halves: the first gives the features that are compared.
        self.features = nn.Sequential(_down(1, width), _down(width, widths[2]))
        self.verdict = nn.Sequential(_MinibatchDeviation(), _down(widths[2] + 1, widths[1], norm=True))
        self.verdict.extend([_down(widths[1], widths[0], norm=True), nn.Flatten(), nn.Linear(widths[0] * side**2, 1)])
        self.encoder = nn.Sequential(*(conv(inputs, outputs, 4, 2) for inputs, outputs in pairwise([1, *widths[::-1]])))
        self.encoder.extend([nn.Flatten(), nn.Linear(widths[0] * side**2, config.latent)])
        as_in_dcgan(self)
        # What is served in place of real films: their average code, which holds no patient's pixels.
        self.register_buffer("mean_code", torch.zeros(1, code))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        return self.compare(image, self.encoder(image))

    def generate(self, latent: Tensor) -> Tensor:
        # Padding joins the two without asking the batch's size, which a GPU would leave to the processor.
        code = functional.pad(self.mean_code, (self.config.latent, 0))
        return self.generator(functional.pad(latent, (0, self.mean_code.shape[1])) + code)

    def compare(self, image: Tensor, latent: Tensor) -> tuple[Tensor, Tensor]:
        """The paper's anomaly score for this point of the latent space, and the residual map."""
        likeness = self.generate(latent)
        residual = (image - likeness).abs()
        features = (self.features(image) - self.features(likeness)).abs()
        score = (1 - FEATURE_WEIGHT) * residual.sum((1, 2, 3)) + FEATURE_WEIGHT * features.sum((1, 2, 3))
        return score[:, None], residual

    def search(self, image: Tensor, steps: int = 800, seed: int = 0) -> Tensor:
        """The paper's score: the best that gradient descent finds from a random point."""
        start = torch.randn(1, self.config.latent, generator=torch.Generator().manual_seed(seed))
        latent = start.to(image.device).repeat(len(image), 1).requires_grad_()
        optimiser = torch.optim.Adam([latent], 0.05)
        best = image.new_full((len(image),), torch.inf)
        for _ in range(steps):
            score = self.compare(image, latent)[0][:, 0]
            best = torch.minimum(best, score.detach())
            (latent.grad,) = torch.autograd.grad(score.sum(), latent)
            optimiser.step()
        return best

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        adversarial = progress < _ADVERSARIAL_SHARE
        for part in (self.generator, self.features):
            part.train(adversarial).requires_grad_(adversarial)
        if not adversarial:
            # Pairs of films mixed, because a few hundred films alone are learned by heart.
            share = batch["noise"][:, :1, None, None].abs().clamp(max=1) / 2
            return {"encoder": self(torch.lerp(batch["real"], batch["others"], share))[0].mean() / self.config.size**2}
        seed = batch["noise"]
        if self.config.randomised:
            code = self.coder(batch["others"])
            self.mean_code.lerp_(code.detach().float().mean(0, keepdim=True), 0.05)
            seed = torch.cat([seed, code], 1)
        fake, discriminator = self.generator(seed), nn.Sequential(self.features, self.verdict)
        on_real, on_fake = discriminator(batch["real"]).float(), discriminator(fake.detach()).float()
        return {
            "discriminator": functional.softplus(-on_real).mean() + functional.softplus(on_fake).mean(),
            "generator": functional.softplus(-with_fixed_weights(discriminator, fake)).mean(),
        }

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        discriminator = self.config.discriminator_rate
        parts = {
            self.coder: 1,
            self.generator: 1,
            self.features: discriminator,
            self.verdict: discriminator,
            self.encoder: 2,
        }
        return [{"params": list(part.parameters()), "lr": times * rate} for part, times in parts.items()]
