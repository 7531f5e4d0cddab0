"""A backbone with three heads: the finding, its map, and its extent. Plain convolutions and ReLU quantise well."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lungate.results.extent import FULL_LUNG
from lungate_training.models.base import Model
from lungate_training.models.blocks import conv, middle_features, shapes
from lungate_training.models.heads import LinearHead
from lungate_training.models.opacity.config import OpacityConfig

_WIDTH = 64  # of the heads
_HEAD_RATE = 5  # times the learning rate, since the heads start from nothing
_MAP_WEIGHT = 4  # most pixels are plainly clear, so the mean loss of a pixel is small
_CLEAR_LOGIT = -3  # where the map starts, for the same reason
# Boxes and scores disagree on how much is opaque. So scores only nudge the map, and the extent has its own head.
_MAP_EXTENT_WEIGHT = 0.1


class Opacity(Model):
    def __init__(self, config: OpacityConfig, classes: Sequence[str], pretrained: bool) -> None:
        super().__init__()
        self.backbone = config.backbone.build(pretrained=pretrained)
        *_, (fine, _, _), (coarse, _, _) = shapes(self.backbone, config.size)
        self.finding = nn.Sequential(conv(coarse, _WIDTH, 1), LinearHead(_WIDTH, 1, dropout=0.1))
        self.extent = nn.Sequential(conv(coarse, _WIDTH), LinearHead(_WIDTH, 1, dropout=0))
        self.fine = conv(fine, _WIDTH // 2, 1)
        self.coarse = conv(coarse, _WIDTH // 2, 1)
        self.map = nn.Sequential(conv(_WIDTH, _WIDTH // 2), LinearHead(_WIDTH // 2, 1, dropout=0))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        stages = self.backbone(image)
        fine, coarse = stages[-2:]
        evidence = self.finding(coarse)
        # The mean sees faint, widespread disease, and the peak sees one small patch.
        finding = evidence.mean((2, 3)) + evidence.amax((2, 3))
        joined = torch.cat([self.fine(fine), functional.interpolate(self.coarse(coarse), scale_factor=2.0)], 1)
        extent = FULL_LUNG / 2 + _mean_of_each_half(self.extent(coarse))
        return finding, _CLEAR_LOGIT + self.map(joined), extent, middle_features(stages)

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        finding, opacity_map, extent, _ = (output.float() for output in self(batch["image"]))
        lungs, opaque, mapped = (
            functional.adaptive_avg_pool2d(batch[name], opacity_map.shape[2:]) for name in ("lungs", "opaque", "mapped")
        )
        opaque_share = _mean_of_each_half(opacity_map.sigmoid() * lungs) / (_mean_of_each_half(lungs) + 1e-6)
        truth, scored = batch["extent"], batch["scored"]
        return {
            "finding": _cross_entropy(finding + batch["prior"], batch["present"], batch["known"]),
            "map": _MAP_WEIGHT * _cross_entropy(opacity_map, opaque, mapped),
            "extent": _extent_error(extent, truth, scored),
            "map_extent": _MAP_EXTENT_WEIGHT * _extent_error(FULL_LUNG * opaque_share, truth, scored),
        }

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        heads = [weight for name, weight in self.named_parameters() if not name.startswith("backbone.")]
        return [{"params": self.backbone.parameters(), "lr": rate}, {"params": heads, "lr": _HEAD_RATE * rate}]


def _mean_of_each_half(values: Tensor) -> Tensor:
    """From film x 1 x rows x columns to film x 2, with the picture's left half first."""
    return values.mean((1, 2)).unflatten(1, (2, -1)).mean(2)


def _cross_entropy(logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    total = functional.binary_cross_entropy_with_logits(logits, truth, weights, reduction="sum")
    return total / weights.sum().clamp(min=1)


def _extent_error(extent: Tensor, truth: Tensor, scored: Tensor) -> Tensor:
    """Serving clips an extent to the scale, so it may overshoot either end for free."""
    overshoots = ((truth == 0) & (extent < 0)) | ((truth == FULL_LUNG) & (extent > FULL_LUNG))
    errors = functional.smooth_l1_loss(extent, truth, reduction="none", beta=0.5).masked_fill(overshoots, 0)
    return (errors.mean(1) * scored).sum() / scored.sum().clamp(min=1)
