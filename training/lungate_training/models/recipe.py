"""A recipe: everything that decides a training run, but the data."""

import json
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SerializeAsAny, ValidationError, model_validator

from lungate.errors import LungateError, explain
from lungate_training.models.config import Config, ModelConfig


class Recipe(Config):
    name: str
    model: SerializeAsAny[ModelConfig]
    epochs: PositiveInt = 1  # each draws as many films as there are
    steps: NonNegativeInt = 0  # if given, the length of the run, which the epochs then divide
    patience: NonNegativeInt = 0  # stop after this many epochs without a better loss on held-back patients
    batch_size: PositiveInt = 32  # in each process
    optimiser: Literal["adamw", "adam", "rmsprop", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    weight_decay: float = 0.0
    schedule: Literal["cosine", "constant", "halving"] = "cosine"  # the last halves after each fifth of the run
    frozen: float = Field(0, ge=0, le=1)  # the share of layers that stay as they are; 1 is all but the last
    for_int8: bool = False  # end with quantisation-aware training
    seed: int = Field(0, ge=0)
    classes: tuple[str, ...] = ()  # the labels that are meant as classes. The default is all, if none looks stray
    sources: tuple[str, ...] = ()  # learn from these alone
    without_sources: tuple[str, ...] = ()
    about: str = Field("", exclude=True)

    @model_validator(mode="after")
    def _has_a_batch(self) -> Self:
        if self.batch_size < self.model.MIN_BATCH_SIZE:
            raise ValueError(f"batch_size must be at least {self.model.MIN_BATCH_SIZE}")
        return self

    @property
    def crops(self) -> bool:
        """Whether it reads lungs that a segmenter cuts out."""
        return self.model.input.crops

    def replace_in_model(self, **changes: object) -> Self:
        return self.replace(model=self.model.replace(**changes))

    def changed(self, settings: Sequence[str]) -> Self:
        """A copy with a user's settings, such as `steps=100` or `model.backbone.weights=file.safetensors`."""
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
            return self.model_validate(tree | {"model": self.model.model_validate(tree["model"])})
        except ValidationError as error:
            raise LungateError(explain(error)) from error


def _value(text: str, like: object) -> object:
    if isinstance(like, tuple):
        return tuple(item.strip() for item in text.split(",") if item.strip())
    if isinstance(like, dict):
        try:
            return json.loads(text)
        except ValueError as error:
            raise LungateError(f"{text!r} is no JSON object") from error
    return text
