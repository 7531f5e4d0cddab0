"""A classifier's settings."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from lungate.pipeline.lungs import CROP
from lungate.releases.model import Input, Output, Reads, Role
from lungate_training.models.backbones import Backbone
from lungate_training.models.config import ModelConfig


class ClassifierConfig(ModelConfig):
    kind: Literal["classifier"] = "classifier"
    backbone: Backbone
    reads: Reads = "lungs"
    size: int = Field(CROP, ge=32)
    feature_stage: PositiveInt = 3  # which gives the features for the anomaly score
    dense: tuple[PositiveInt, ...] = ()  # the widths of new hidden layers in the head
    keep_dense: bool = False  # or those of the backbone, which must be AlexNet or a VGG
    dropout: float = Field(0.1, ge=0, lt=1)
    head_rate: PositiveFloat = 5  # times the learning rate
    learns: tuple[str, ...] = ()  # such as covid,normal+pneumonia. The default is every class, each apart
    # A class that is a kind of another. Within sources, it has that one's logit plus whatever sets them apart.
    lookalikes: dict[str, str] = Field(default_factory=lambda: {"covid": "pneumonia"})
    blind_to_lookalikes: bool = False  # see no film of such a class, so that it stays new to the features
    within_sources: bool = True  # see data/contrasts.py. Without it, every film is drawn as often
    class_weights: bool = True  # which then make each class count the same
    # Public pneumonia films are mostly dense. So this share of normal films is given faint haze, and called pneumonia.
    haze: float = Field(0.25, ge=0, lt=1)
    augmentation: Literal["scanner", "flips", "24-fold", "none"] = "scanner"  # "24-fold" is for lookalikes alone
    retone: float = 1.5  # how far "scanner" varies the look of a film
    marks: float = Field(0, ge=0, le=1)  # the chance of a steep tilt, and of each change in data/marks.py

    @property
    def input(self) -> Input:
        return Input(reads=self.reads, size=(self.size, self.size), normalisation="tanh")

    def outputs(self, classes: Sequence[str]) -> dict[str, Output]:
        return {
            "logits": Output(role=Role.CLASS_LOGITS, labels=tuple(classes)),
            "activation": Output(role=Role.ACTIVATION_MAP, labels=tuple(classes)),
            "features": Output(role=Role.FEATURES),
        }

    def lookalikes_among(self, classes: Sequence[str]) -> dict[str, str]:
        return {kind: parent for kind, parent in self.lookalikes.items() if kind in classes and parent in classes}

    def head_indices(self, classes: Sequence[str]) -> dict[str, int]:
        """Which of the head's outputs each learned class has."""
        return {name: at for at, group in enumerate(self.learns or classes) for name in group.split("+")}
