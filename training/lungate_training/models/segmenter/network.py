"""A lung U-Net with a channel for each mask style. Its encoder also gives the gate's verdict."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lungate.errors import LungateError
from lungate.pipeline import gate
from lungate.pipeline.attributes import Attribute
from lungate.pipeline.lungs import MASK_STYLES
from lungate_training.models.base import Model
from lungate_training.models.blocks import Inception, Stages, conv, shapes
from lungate_training.models.segmenter.config import SegmenterConfig


class Segmenter(Model):
    def __init__(self, config: SegmenterConfig, classes: Sequence[str], pretrained: bool) -> None:
        super().__init__()
        self.config, widths = config, config.widths
        below = [2 * widths[0], *widths]

        def block(inputs: int, width: int) -> nn.Sequential:
            second = Inception(width) if config.inception else conv(width, width)
            layers = nn.Sequential(conv(inputs, width))
            # A backbone's decoder is kept light where the picture is largest.
            if width > widths[-1] or not config.backbone:
                layers.append(second)
            return layers

        if config.backbone:
            self.encoder = config.backbone.build(pretrained=pretrained)
            ups = [conv(a, b, 1).append(nn.Upsample(scale_factor=2)) for a, b in pairwise(below)]
        else:
            levels = [nn.Sequential(nn.MaxPool2d(2), block(a, b)) for a, b in pairwise(below[::-1])]
            self.encoder = Stages([block(1, widths[-1]), *levels])
            ups = [nn.Sequential(nn.ConvTranspose2d(a, b, 2, 2)) for a, b in pairwise(below)]
        *skips, deepest = (shape[0] for shape in shapes(self.encoder, config.size))
        if len(widths) > len(skips):
            raise LungateError(f"model.widths has {len(widths)} levels, and this backbone allows {len(skips)}")
        self.bottom = conv(deepest, below[0], 1) if config.backbone else nn.Identity()
        self.ups = nn.ModuleList(ups)
        self.merges = nn.ModuleList(
            block(width + skip, width) for width, skip in zip(widths, skips[::-1], strict=False)
        )
        # The finest levels cost the most. A decoder that stops short of them gives several pixels from each position.
        self.upscale = 2 ** (len(skips) - len(widths))
        self.masks = nn.Conv2d(config.widths[-1], len(MASK_STYLES) * self.upscale**2, 1)
        self.gate = nn.Sequential(nn.Dropout(0.2), nn.Linear(deepest, gate.VERDICTS))
        self.attributes = nn.Linear(deepest, len(Attribute)) if config.attributes else None

    def forward(self, image: Tensor, outlined: int | None = None) -> tuple[Tensor, ...]:
        """Mask logits for the first `outlined` pictures, and the other logits for all."""
        *skips, deepest = self.encoder(image)
        features = self.bottom(deepest[:outlined])
        for up, merge, skip in zip(self.ups, self.merges, skips[::-1], strict=False):
            features = merge(torch.cat([up(features), skip[:outlined]], 1))
        masks, pooled = self.masks(features), deepest.mean((2, 3))
        if self.upscale > 1:
            masks = functional.pixel_shuffle(masks, self.upscale)
        outputs = masks, self.gate(pooled)
        return (*outputs, self.attributes(pooled)) if self.attributes else outputs

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        drawn, style = batch["lungs"], batch["style"]
        masks, gate_logits, *attributes = self(batch["image"], len(drawn))
        masks = functional.interpolate(masks.float(), drawn.shape[-2:], mode="bilinear")
        own = masks[torch.arange(len(drawn)), style]
        overlap = (own.sigmoid() * drawn).sum((1, 2))
        dice = (2 * overlap + 1) / (own.sigmoid().sum((1, 2)) + drawn.sum((1, 2)) + 1)
        # Whatever the style, what is drawn as lung belongs to the wider, served mask.
        missed = functional.softplus(-masks[:, 0]) * (drawn > 0.99) * (style != 0)[:, None, None]
        losses = {
            "dice": 1 - dice.mean(),
            "pixels": functional.binary_cross_entropy_with_logits(own, drawn) + 0.25 * missed.mean(),
            "gate": 0.15 * functional.cross_entropy(gate_logits, batch["gate"], label_smoothing=0.01),
        }
        if attributes:
            truth = 0.002 + 0.996 * batch["attributes"]  # so that no logit grows without end, which int8 would round
            errors = functional.binary_cross_entropy_with_logits(attributes[0].float(), truth, batch["known"])
            losses["attributes"] = 0.7 * errors
        return losses

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        fresh = [weight for name, weight in self.named_parameters() if not name.startswith("encoder.")]
        return [
            {"params": list(self.encoder.parameters()), "lr": rate / 3 if self.config.backbone else rate},
            {"params": fresh, "lr": rate},
        ]
