"""The settings of a classifier of findings."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, field_validator

from lungate.releases.model import Input, Output, Reads, Role
from lungate_training.models.backbones import Backbone
from lungate_training.models.config import ModelConfig


class FindingsConfig(ModelConfig):
    kind: Literal["findings"] = "findings"
    findings: tuple[str, ...] = ()  # columns of the manifest. The default is each 0/1 column that is nothing else
    backbone: Backbone
    reads: Reads = "film"  # many findings lie outside the lungs
    size: int = Field(224, ge=32)

    @field_validator("findings")
    @classmethod
    def _names_each_once(cls, findings: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(findings))

    @property
    def input(self) -> Input:
        return Input(reads=self.reads, size=(self.size, self.size), normalisation="tanh")

    def outputs(self, classes: Sequence[str]) -> dict[str, Output]:
        return {
            "finding_logits": Output(role=Role.FINDING_LOGITS, labels=self.findings),
            "activation": Output(role=Role.ACTIVATION_MAP, labels=self.findings),
            "features": Output(role=Role.FEATURES),
        }
