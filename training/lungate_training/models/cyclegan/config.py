"""A CycleGAN's settings."""

from typing import ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from lungate.imaging.image import SIZE
from lungate.releases.model import Input
from lungate_training.models.config import ModelConfig

Design = Literal["unet-128", "unet-256", "resnet-6", "resnet-9"]


class CycleganConfig(ModelConfig):
    MIN_BATCH_SIZE: ClassVar[int] = 1  # it normalises each picture alone

    kind: Literal["cyclegan"] = "cyclegan"
    pair: tuple[str, str] = ("normal", "covid")
    generator: Design = "resnet-9"
    size: int = Field(256, ge=32, le=SIZE, multiple_of=4)
    width: PositiveInt = 64

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.generator.startswith("unet") and self.size % (least := int(self.generator[-3:])):
            raise ValueError(f"the size of a {self.generator} must be a multiple of {least}")
        return self

    @property
    def input(self) -> Input:
        """`batches.to_full_range` then takes it from -1 to 1."""
        return Input(reads="film", size=(self.size, self.size), normalisation="standard")
