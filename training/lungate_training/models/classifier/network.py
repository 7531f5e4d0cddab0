"""A classifier of the segmented lungs or of the whole film: a backbone, and a head that gives an activation map."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lungate.errors import LungateError
from lungate_training.models.base import Model
from lungate_training.models.blocks import middle_features, shapes
from lungate_training.models.classifier.config import ClassifierConfig
from lungate_training.models.heads import DenseHead, LinearHead


class Classifier(Model):
    inherit: Tensor
    to_classes: Tensor

    def __init__(self, config: ClassifierConfig, classes: Sequence[str], pretrained: bool) -> None:
        super().__init__()
        self.config, self.head_indices = config, config.head_indices(classes)
        count = max(self.head_indices.values()) + 1
        self.backbone = config.backbone.build(pretrained=pretrained)
        self.head = _head(config, self.backbone, count)
        inherit = torch.eye(count)
        if config.within_sources:
            for kind, parent in config.lookalikes_among(list(self.head_indices)).items():
                inherit[self.head_indices[kind], self.head_indices[parent]] = 1
        # Every classifier speaks of every class, so that any can join a release. Of one not learned, it says the mean.
        rows = [inherit[self.head_indices[name]] if name in self.head_indices else inherit.mean(0) for name in classes]
        self.register_buffer("inherit", inherit, persistent=False)
        self.register_buffer("to_classes", torch.stack(rows)[..., None, None], persistent=False)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits are the activation map's mean, so the map is exactly what was weighed."""
        stages = self.backbone(image)
        activation = functional.conv2d(self.head(stages[-1]), self.to_classes)
        return activation.mean((2, 3)), activation, middle_features(stages, self.config.feature_stage)

    def learned(self, image: Tensor) -> Tensor:
        """The logits of what it learns, in the order of `model.learns`."""
        return (self.head(self.backbone(image)[-1]).mean((2, 3)) @ self.inherit.T).float()

    def losses(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        each = functional.cross_entropy(self.learned(batch["image"]) + batch["prior"], batch["label"], reduction="none")
        return {"class": (each * batch["weight"]).mean()}

    def parameter_groups(self, rate: float) -> list[dict[str, Any]]:
        head = {"params": self.head.parameters(), "lr": self.config.head_rate * rate}
        return [{"params": self.backbone.parameters(), "lr": rate}, head]


def _head(config: ClassifierConfig, backbone: nn.Module, outputs: int) -> nn.Module:
    published = vars(backbone).pop("dense", [])  # taken out, so that unused layers are freed
    features = shapes(backbone, config.size)[-1]
    if config.keep_dense:
        if not published:
            raise LungateError(f"{config.backbone.name} has no dense layers to keep: --set model.keep_dense=false")
        return DenseHead.keeping(published, outputs, config.dropout)
    if config.dense:
        return DenseHead([features.numel(), *config.dense, outputs], config.dropout)
    return LinearHead(features[0], outputs, config.dropout)
