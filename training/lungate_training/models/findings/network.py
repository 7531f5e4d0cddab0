"""A backbone, and a head with one sigmoid and one activation map for each finding."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional

from lungate_training.models.base import Model
from lungate_training.models.blocks import middle_features, shapes
from lungate_training.models.findings.config import FindingsConfig
from lungate_training.models.heads import LinearHead

_HEAD_RATE = 5  # times the learning rate, since the head starts from nothing


class Findings(Model):
    def __init__(self, config: FindingsConfig, classes: Sequence[str], pretrained: bool) -> None:
        super().__init__()
        self.backbone = config.backbone.build(pretrained=pretrained)
        self.head = LinearHead(shapes(self.backbone, config.size)[-1][0], len(config.findings), dropout=0.1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        stages = self.backbone(image)
        activation = self.head(stages[-1])
        return activation.mean((2, 3)), activation, middle_features(stages)

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        logits, known = self(batch["image"])[0].float(), batch["known"]
        total = functional.binary_cross_entropy_with_logits(logits, batch["present"], known, reduction="sum")
        return {"findings": total / known.sum()}

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        head = {"params": self.head.parameters(), "lr": _HEAD_RATE * rate}
        return [{"params": self.backbone.parameters(), "lr": rate}, head]
