"""Trained weights as safetensors, with the recipe and the data that made them."""

from pathlib import Path
from typing import Any, Literal

import safetensors
import safetensors.torch
from pydantic import ValidationError, field_validator, model_validator

from lungate.errors import LungateError, explain
from lungate.files import checksum, write_atomically
from lungate.releases.model import Output
from lungate.releases.provenance import Training
from lungate.releases.stored import Fingerprints
from lungate_training.engine.upgrades import upgrade_record, upgrade_weights
from lungate_training.models.base import Model
from lungate_training.models.config import Config
from lungate_training.models.recipe import Recipe
from lungate_training.models.registry import KINDS, make_network

FILE = "model.safetensors"


class Record(Config):
    format: Literal[2] = 2
    recipe: Recipe
    classes: tuple[str, ...]
    films: dict[str, dict[str, int]]  # how many it learned from, by source and label
    data_digest: str
    segmenter_checksum: str = ""  # of the checkpoint that cropped its films
    init_checksum: str = ""  # of the checkpoint that it started from, whose films count among its own
    teacher_checksums: tuple[str, ...] = ()  # likewise
    processes: int = 1
    code_versions: tuple[str, ...] = ("",)  # each that trained it, in order. One that was not recorded is ""
    # Every film that had a part in the weights, also through the checkpoints above. None where that is unknown.
    fingerprints: Fingerprints | None

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: Any) -> Any:
        return upgrade_record(stored) if isinstance(stored, dict) else stored

    @field_validator("recipe", mode="before")
    @classmethod
    def _with_the_config_of_its_kind(cls, recipe: Any) -> Any:
        if not isinstance(recipe, dict):
            return recipe
        if (kind := recipe["model"]["kind"]) not in KINDS:
            raise ValueError(f"no kind of model is called {kind!r}")
        return recipe | {"model": KINDS[kind].config.model_validate(recipe["model"])}

    @property
    def outputs(self) -> dict[str, Output]:
        """By tensor name, in the order of the model's `forward`. A model that is not served has none."""
        return self.recipe.model.outputs(self.classes)

    @property
    def lookalikes(self) -> dict[str, str]:
        """Each class that is a kind of another, with that other."""
        return self.recipe.model.lookalikes_among(self.classes)

    def for_release(self) -> Training:
        return Training(
            recipe=_without_paths(self.recipe.model_dump(mode="json", exclude={"seed"})),
            seed=self.recipe.seed,
            data_digest=self.data_digest,
            code_versions=self.code_versions,
            processes=self.processes,
            segmenter_checksum=self.segmenter_checksum,
            init_checksum=self.init_checksum,
            teacher_checksums=self.teacher_checksums,
        )


def _without_paths(recipe: dict[str, Any]) -> dict[str, Any]:
    """Only a backbone can name a file: for its weights, or as one of timm's `local-dir:` names."""
    if backbone := recipe["model"].get("backbone"):
        if backbone["weights"] not in ("imagenet", "random"):
            backbone["weights"] = "a local file"
        if backbone["name"].lower().startswith("local-dir:"):
            backbone["name"] = "a local folder"
    return recipe


def file_of(run: Path) -> Path:
    """A run may be named by its folder or by its file."""
    return run / FILE if run.is_dir() else run


def checksum_of(run: Path | None) -> str:
    return checksum(file_of(run)) if run else ""


def new_network(record: Record, *, pretrained: bool = False) -> Model:
    """The record's network, untrained, and ready to take weights of any format."""
    model = make_network(record.recipe.model, record.classes, pretrained=pretrained)
    model.register_load_state_dict_pre_hook(upgrade_weights)
    return model


def start_from(run: Path, model: Model, *, new_head: bool = False) -> None:
    """With `new_head`, the model keeps its own untrained `head`, as it must to learn other classes."""
    weights = safetensors.torch.load_file(file_of(run))
    if new_head:
        weights |= {name: value for name, value in model.state_dict().items() if name.startswith("head.")}
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise LungateError(f"{run} is a model of another shape, so training cannot start from it") from error


def save(run: Path, model: Model, record: Record) -> None:
    write(run / FILE, model, {"lungate": record.model_dump_json()})


def write(file: Path, model: Model, metadata: dict[str, str]) -> None:
    weights = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    write_atomically(file, safetensors.torch.save(weights, metadata))


def read_record(run: Path) -> Record:
    try:
        with safetensors.safe_open(file_of(run), "pt") as file:
            return Record.model_validate_json((file.metadata() or {})["lungate"])
    except ValidationError as error:
        raise LungateError(f"{run} is a checkpoint that this version cannot read: {explain(error)}") from error
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise LungateError(f"{run} holds no finished Lungate checkpoint") from error


def load(run: Path) -> tuple[Model, Record]:
    record = read_record(run)
    model = new_network(record)
    start_from(run, model)
    return model.eval(), record
