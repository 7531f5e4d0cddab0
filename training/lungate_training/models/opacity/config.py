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
    size: int = Field(CROP, ge=64, multiple_of=32)  # so that the last features have a left and a right half
    scored_share: float = Field(0.5, gt=0, lt=1)  # of each batch, for the films with an extent for each lung
    swap: float = Field(0.5, ge=0, le=1)  # the chance that such a film takes one lung from another
    marks: float = Field(0.15, ge=0, le=1)  # the chance of each of the changes in data/marks.py
    tilt: float = Field(25, ge=0, le=45)  # the most that a film is turned, in degrees

    @field_validator("backbone")
    @classmethod
    def _has_two_stages_to_join(cls, backbone: Backbone) -> Backbone:
        if backbone.stages not in (3, 4):
            raise ValueError("stages must be 3 or 4")
        return backbone

    @property
    def input(self) -> Input:
        # Not masked, since the most opaque lungs are the hardest to outline.
        return Input(reads="lung_box", size=(self.size, self.size), normalisation="tanh")

    def outputs(self, classes: Sequence[str]) -> dict[str, Output]:
        return {
            "finding_logits": Output(role=Role.FINDING_LOGITS, labels=(OPACITY,)),
            "opacity_map": Output(role=Role.OPACITY_MAP),
            "extent": Output(role=Role.EXTENT),
            "features": Output(role=Role.FEATURES),
        }
