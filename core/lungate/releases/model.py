"""What a release says of each of its models: what it reads, and what its outputs mean."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from lungate.imaging.image import SIZE
from lungate.inference.backend import Precision
from lungate.releases.provenance import Provenance
from lungate.releases.stored import FilmCounts, Fingerprints, Name, Numbers, Stored
from lungate.results.extent import OPACITY

# "lung_box" is the box around the lungs. "lungs" is the same box, with all but the lungs blacked out.
Reads = Literal["film", "lungs", "lung_box"]


class Input(Stored):
    """`pipeline.preprocess` makes a model's input from this, in training and in serving alike."""

    reads: Reads
    size: tuple[PositiveInt, PositiveInt]  # rows and columns
    channels: Literal[1, 3] = 1
    # "standard" takes away the picture's own mean and divides by its own deviation. "tanh" then squeezes that between
    # -1 and 1. "fixed" uses `mean` and `std`, one for each channel, of pixels from 0 to 1.
    normalisation: Literal["standard", "tanh", "fixed"]
    mean: tuple[float, ...] = ()
    std: tuple[PositiveFloat, ...] = ()

    @model_validator(mode="after")
    def _has_a_mean_for_each_channel(self) -> Self:
        expected = self.channels if self.normalisation == "fixed" else 0
        if len(self.mean) != expected or len(self.std) != expected:
            raise ValueError(f"mean and std must each have {expected} values")
        return self

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, *self.size

    @property
    def crops(self) -> bool:
        """Whether it is cut out around the lungs that a segmenter finds."""
        return self.reads != "film"

    @property
    def needs_own_size(self) -> bool:
        """Whether the decoder must make a copy at this size. The usual one is small, and stretched in contrast."""
        return self.reads == "film" and (max(self.size) > SIZE or self.normalisation == "fixed")


class Role(StrEnum):
    """The roles that Lungate's own heads read. A new head may name another."""

    LUNG_MASKS = "lung_masks"  # logits: style x rows x columns
    GATE = "gate"  # logits: one for each pose, then lateral, then anything else
    ATTRIBUTE_LOGITS = "attribute_logits"  # of the segmenter: one for each label, from `pipeline.attributes`
    CLASS_LOGITS = "class_logits"  # one for each label, of which one is true
    FINDING_LOGITS = "finding_logits"  # one for each label, each with a sigmoid of its own
    ACTIVATION_MAP = "activation_map"  # label x rows x columns, whose mean is the logits
    OPACITY_MAP = "opacity_map"  # logits: 1 x rows x columns
    EXTENT = "extent"  # of opacity, from 0 to 4: in the lung on the picture's left, then in the one on its right
    FEATURES = "features"
    ANOMALY_SCORE = "anomaly_score"  # one number. Its label is the class that the model learned
    RESIDUAL_MAP = "residual_map"  # 1 x rows x columns


class Output(Stored):
    role: str
    labels: tuple[str, ...] = ()


class ModelFile(Stored):
    """One ONNX graph in a repository."""

    name: Name
    version: PositiveInt
    sha256: str
    precision: Precision = "fp32"
    input: Input
    outputs: dict[str, Output]  # by tensor name
    films: FilmCounts  # that it learned from
    fingerprints: Fingerprints | None  # of those films, or None if they were not recorded
    provenance: Provenance | None = None  # None if it was not recorded
    self_check: dict[str, Numbers] = Field(default_factory=dict)  # a sample of each output for a synthetic input

    @model_validator(mode="after")
    def _has_each_role_once(self) -> Self:
        if len(self.roles) < len(self.outputs):
            raise ValueError(f"two outputs of {self.name} have the same role")
        return self

    @model_validator(mode="after")
    def _has_all_of_opacity_or_none(self) -> Self:
        needed = {Role.EXTENT, Role.OPACITY_MAP}
        if needed & self.roles and not (needed <= self.roles and OPACITY in self.labels(Role.FINDING_LOGITS)):
            raise ValueError(f"{self.name} must give an extent, an opacity map and the finding {OPACITY} together")
        return self

    @property
    def roles(self) -> set[str]:
        return {output.role for output in self.outputs.values()}

    @property
    def is_classifier(self) -> bool:
        return not self.roles.isdisjoint({Role.CLASS_LOGITS, Role.FINDING_LOGITS})

    def labels(self, role: str) -> tuple[str, ...]:
        """Of its output with this role, if it has one."""
        return next((output.labels for output in self.outputs.values() if output.role == role), ())

    def saw(self, label: str) -> bool:
        return any(label in labels for labels in self.films.values())


def with_role(models: Iterable[ModelFile], role: str) -> list[ModelFile]:
    return [model for model in models if role in model.roles]
