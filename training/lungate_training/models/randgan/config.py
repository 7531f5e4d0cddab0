"""A RANDGAN's settings."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from lungate.releases.model import Input, Output, Reads, Role
from lungate_training.models.config import ModelConfig


class RandganConfig(ModelConfig):
    kind: Literal["randgan"] = "randgan"
    label: str
    randomised: bool = True  # inception and residual blocks, and real films' codes beside the noise
    reads: Reads = "lungs"
    size: int = Field(64, multiple_of=16)
    width: int = Field(12, multiple_of=4)
    latent: PositiveInt = 120  # the length of the noise
    code: PositiveInt = 16  # and of a real film's code
    discriminator_rate: PositiveFloat = 1  # times the learning rate

    @property
    def input(self) -> Input:
        return Input(reads=self.reads, size=(self.size, self.size), normalisation="tanh")

    def outputs(self, classes: Sequence[str]) -> dict[str, Output]:
        return {
            "score": Output(role=Role.ANOMALY_SCORE, labels=(self.label,)),
            "residual": Output(role=Role.RESIDUAL_MAP),
        }
