"""A recipe: everything that decides a training run, but the data."""

import json
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError

from lungate.errors import LungateError, explain
from lungate_training.models.base import Config
from lungate_training.models.classifier import ClassifierConfig
from lungate_training.models.randgan import RandganConfig
from lungate_training.models.segmenter import SegmenterConfig


class Recipe(Config):
    name: str
    model: SegmenterConfig | ClassifierConfig | RandganConfig = Field(discriminator="kind")
    steps: PositiveInt
    batch_size: int = Field(32, ge=2)  # in each process
    optimiser: Literal["adamw", "adam", "rmsprop", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    weight_decay: float = 0.0
    schedule: Literal["cosine", "constant"] = "cosine"
    seed: int = Field(0, ge=0)
    without_sources: tuple[str, ...] = ()

    def changed(self, settings: Sequence[str]) -> Self:
        """A copy with settings such as `steps=100` or `model.backbone.weights=file.safetensors`."""
        tree = self.model_dump()
        for setting in settings:
            path, equals, text = setting.partition("=")
            *parents, last = path.split(".")
            branch: Any = tree
            for parent in parents:
                branch = branch.get(parent) if isinstance(branch, dict) else None
            if not equals or not isinstance(branch, dict) or last not in branch:
                raise LungateError(f"{self.name} has no setting {path!r}: see `lungate train {self.name} --show`")
            branch[last] = _value(text, like=branch[last])
        try:
            return self.model_validate(tree)
        except ValidationError as error:
            raise LungateError(explain(error)) from error


def _value(text: str, like: object) -> object:
    if isinstance(like, tuple):
        return [item.strip() for item in text.split(",") if item.strip()]
    if isinstance(like, dict):
        try:
            return json.loads(text)
        except ValueError as error:
            raise LungateError(f"{text!r} is no JSON object") from error
    return text
