"""A backbone with four heads: the finding, its map, its extent, and its cause."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lungate.results.extent import FULL_LUNG
from lungate_training.models.base import Model
from lungate_training.models.blocks import conv, shapes
from lungate_training.models.heads import LinearHead
from lungate_training.models.opacity.config import OpacityConfig

_WIDTH = 64  # of the heads
_HEAD_RATE = 5  # times the learning rate, since the heads start from nothing
_MAP_WEIGHT = 4  # most pixels are plainly clear, so the mean loss of a pixel is small
_CLEAR_LOGIT = -3  # where the map starts, for the same reason
# Boxes and scores disagree on how much is opaque. So scores only nudge the map, and the extent has its own head.
_MAP_EXTENT_WEIGHT = 0.1
_CAUSE_WEIGHT = 0.3  # its films are few, and soon learned by heart
# In log-odds for each point of extent. An absent finding has no extent, so a wide opacity must count as a likely one.
_EXTENT_IN_FINDING = 0.5
_LABEL_WEIGHT = 0.5  # beside the teachers' answers


class Opacity(Model):
    def __init__(self, config: OpacityConfig, classes: Sequence[str], pretrained: bool) -> None:
        super().__init__()
        self.gives_cause = config.gives_cause(classes)
        self.backbone = config.backbone.build(pretrained=pretrained)
        *_, (fine, _, _), (coarse, _, _) = shapes(self.backbone, config.size)
        self.finding = nn.Sequential(conv(coarse, _WIDTH, 1), LinearHead(_WIDTH, 1, dropout=0.1))
        self.cause = nn.Sequential(conv(coarse, _WIDTH, 1), LinearHead(_WIDTH, 1, dropout=0.2))
        self.fine, self.coarse = conv(fine, _WIDTH, 1), conv(coarse, _WIDTH, 1)
        self.extent = nn.Sequential(conv(2 * _WIDTH, _WIDTH), LinearHead(_WIDTH, 1, dropout=0))
        self.map = nn.Sequential(conv(2 * _WIDTH, _WIDTH // 2), LinearHead(_WIDTH // 2, 1, dropout=0))

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        stages = self.backbone(image)
        fine, coarse = stages[-2:]
        joined = torch.cat([self.fine(fine), functional.interpolate(self.coarse(coarse), scale_factor=2.0)], 1)
        extent = FULL_LUNG / 2 + _mean_of_each_half(self.extent(joined).float())
        hidden = self.finding[0](coarse)
        evidence = self.finding[1](hidden).float()
        # The mean sees faint, widespread disease, and the soft peak sees one small patch.
        peak = evidence.logsumexp((2, 3)) - math.log(evidence.shape[2] * evidence.shape[3])
        finding = _mean(evidence) + peak + _from_extent(extent)
        outputs = finding, _CLEAR_LOGIT + self.map(joined).float(), extent, hidden.mean((2, 3))
        if not self.gives_cause:
            return outputs
        return *outputs, functional.pad(_mean(self.cause(coarse).float()), (0, 1))

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        finding, opacity_map, extent, _, *cause = self(batch["image"])
        lungs, in_place = batch["lungs"], batch["in_place"]
        opacity_map = functional.interpolate(opacity_map, lungs.shape[2:], mode="bilinear")
        opaque_share = _mean_of_each_half(opacity_map.sigmoid() * lungs) / (_mean_of_each_half(lungs) + 1e-6)
        truth, scored, placed = batch["extent"], batch["scored"], in_place[:, None, None, None].expand_as(lungs)
        losses = {
            "finding": _label_error(finding - _from_extent(extent), batch["finding"]),
            "map": _MAP_WEIGHT * _cross_entropy(opacity_map, batch["opaque"], batch["mapped"] * placed),
            "extent": _extent_error(extent, truth, scored),
            "map_extent": _MAP_EXTENT_WEIGHT * _extent_error(FULL_LUNG * opaque_share, truth, scored * in_place),
        }
        if cause:
            losses["cause"] = _CAUSE_WEIGHT * _label_error(cause[0], batch["cause"])
        if "teacher_extent" not in batch:
            return losses
        losses = {name: _LABEL_WEIGHT * loss for name, loss in losses.items()}
        losses["taught_finding"] = 0.3 * functional.smooth_l1_loss(finding, batch["teacher_finding_logits"])
        losses["taught_map"] = _MAP_WEIGHT * _cross_entropy(opacity_map, batch["teacher_opacity_map"].sigmoid(), placed)
        losses["taught_extent"] = functional.smooth_l1_loss(extent, batch["teacher_extent"], beta=0.5)
        if cause and "teacher_cause" in batch:
            losses["taught_cause"] = _CAUSE_WEIGHT * functional.smooth_l1_loss(cause[0], batch["teacher_cause"])
        return losses

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        heads = [weight for name, weight in self.named_parameters() if not name.startswith("backbone.")]
        return [{"params": self.backbone.parameters(), "lr": rate}, {"params": heads, "lr": _HEAD_RATE * rate}]


def _from_extent(extent: Tensor) -> Tensor:
    return _EXTENT_IN_FINDING * (extent.detach().sum(1, keepdim=True) - FULL_LUNG / 2)


def _mean(values: Tensor) -> Tensor:
    """Of each film's map. ONNX Runtime's plain mean of one channel rounds by the film's place in its batch."""
    return functional.avg_pool2d(values, tuple(values.shape[2:])).flatten(1)


def _mean_of_each_half(values: Tensor) -> Tensor:
    """From film x 1 x rows x columns to film x 2, with the picture's left half first."""
    rows, columns = values.shape[2:]
    return functional.avg_pool2d(values, (rows, columns // 2)).reshape(-1, 2)


def _label_error(logits: Tensor, label: Tensor) -> Tensor:
    """Of the first logit. `label` holds the truth, whether that is known, and the prior of the film's source."""
    truth, known, prior = label.unbind(1)
    return _cross_entropy(logits[:, 0] + prior, truth, known)


def _cross_entropy(logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    total = functional.binary_cross_entropy_with_logits(logits, truth, weights, reduction="sum")
    return total / weights.sum().clamp(min=1)


def _extent_error(extent: Tensor, truth: Tensor, scored: Tensor) -> Tensor:
    """Serving clips an extent to the scale, so it may overshoot either end for free."""
    overshoots = ((truth == 0) & (extent < 0)) | ((truth == FULL_LUNG) & (extent > FULL_LUNG))
    errors = functional.smooth_l1_loss(extent, truth, reduction="none", beta=0.5).masked_fill(overshoots, 0)
    return (errors.mean(1) * scored).sum() / scored.sum().clamp(min=1)
