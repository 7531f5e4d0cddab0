"""The base of every model's settings."""

from collections.abc import Sequence
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict

from lungate.releases.model import Input, Output


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    def replace(self, **changes: object) -> Self:
        """A copy with other values, which are checked."""
        return self.model_validate(dict(self) | changes)


class ModelConfig(Config):
    """The settings of one kind of model, and what a release needs to know of it."""

    MIN_BATCH_SIZE: ClassVar[int] = 2  # which batch normalisation needs

    kind: str
    size: int  # of its square input

    @property
    def input(self) -> Input:
        raise NotImplementedError

    def outputs(self, classes: Sequence[str]) -> dict[str, Output]:
        """By tensor name, in the order of the network's `forward`. A model that is not served has none."""
        return {}

    def lookalikes_among(self, classes: Sequence[str]) -> dict[str, str]:
        """Each class that is a kind of another, with that other."""
        return {}
