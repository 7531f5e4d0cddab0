"""A segmenter's settings."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from lungate.imaging.image import SIZE
from lungate.pipeline.attributes import Attribute
from lungate.releases.model import Input, Output, Role
from lungate_training.models.backbones import Backbone
from lungate_training.models.config import ModelConfig


class SegmenterConfig(ModelConfig):
    kind: Literal["segmenter"] = "segmenter"
    backbone: Backbone | None = Backbone(name="mobilenetv3_large_100.ra_in1k")  # or none, for the decoder's mirror
    inception: bool = False  # inception and residual blocks, in place of each level's second convolution
    size: int = Field(160, gt=0, le=SIZE, multiple_of=32)
    widths: tuple[int, ...] = (64, 48, 32, 16)  # the decoder's, from coarse to fine
    unseen_kinds: tuple[str, ...] = ()  # of not-frontal pictures, kept out to test the gate on
    attributes: bool = False  # also learn those of pipeline/attributes.py, from made-up examples
    # Of the outlined films, for those with no drawn mask. They take the lungs that an earlier segmenter found.
    found_share: float = Field(0, ge=0, lt=1)

    @property
    def input(self) -> Input:
        return Input(reads="film", size=(self.size, self.size), normalisation="standard")

    def outputs(self, classes: Sequence[str]) -> dict[str, Output]:
        outputs = {"masks": Output(role=Role.LUNG_MASKS), "gate": Output(role=Role.GATE)}
        if self.attributes:
            outputs["attributes"] = Output(role=Role.ATTRIBUTE_LOGITS, labels=tuple(Attribute))
        return outputs
