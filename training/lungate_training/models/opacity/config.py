"""The settings of a model of lung opacity."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, field_validator

from lungate.pipeline.lungs import CROP
from lungate.releases.model import Input, Output, Role
from lungate.results.extent import OPACITY
from lungate_training.models.backbones import Backbone
from lungate_training.models.config import ModelConfig


class OpacityConfig(ModelConfig):
    kind: Literal["opacity"] = "opacity"
    backbone: Backbone
    size: int = Field(CROP, ge=64, multiple_of=32)  # so that the map has a left and a right half
    swap: float = Field(0.5, ge=0, le=1)  # the chance that a scored film takes one lung from another
    blend: float = Field(0, ge=0, le=1)  # the chance that a film is mixed with another, where there are teachers
    marks: float = Field(0.15, ge=0, le=1)  # the chance of each of the changes in data/marks.py
    tilt: float = Field(25, ge=0, le=45)  # the most that a film is turned, in degrees
    causes: tuple[str, str] = ("covid", "pneumonia")  # a class, and the class of which it is a kind

    @field_validator("backbone")
    @classmethod
    def _has_two_stages_to_join(cls, backbone: Backbone) -> Backbone:
        if backbone.stages < 3:
            raise ValueError("stages must be at least 3")
        return backbone

    @property
    def input(self) -> Input:
        # Not masked, since the most opaque lungs are the hardest to outline.
        return Input(reads="lung_box", size=(self.size, self.size), normalisation="tanh")

    def outputs(self, classes: Sequence[str]) -> dict[str, Output]:
        outputs = {
            "finding_logits": Output(role=Role.FINDING_LOGITS, labels=(OPACITY,)),
            "opacity_map": Output(role=Role.OPACITY_MAP),
            "extent": Output(role=Role.EXTENT),
            "features": Output(role=Role.FEATURES),
        }
        if self.gives_cause(classes):
            outputs["cause"] = Output(role=Role.CLASS_LOGITS, labels=(self.causes[0], "negative"))
        return outputs

    def gives_cause(self, classes: Sequence[str]) -> bool:
        return set(self.causes) <= set(classes)

    def lookalikes_among(self, classes: Sequence[str]) -> dict[str, str]:
        return dict([self.causes]) if self.gives_cause(classes) else {}
