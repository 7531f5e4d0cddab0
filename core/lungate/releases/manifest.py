"""A release: the unit of deployment. One immutable manifest pins the models and all that was fitted on top."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PositiveInt, model_validator

from lungate.releases.anomaly import Anomaly
from lungate.releases.fusion import Calibration, Fusion
from lungate.releases.model import Input, Reads
from lungate.releases.stored import Name, Numbers, Stored


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class ModelFile(Stored):
    """One ONNX graph, with one input `image` of 1 x size x size."""

    name: Name
    version: PositiveInt
    sha256: str
    size: PositiveInt
    reads: Reads = "lungs"  # a segmenter has its own input
    precision: Literal["fp32", "fp16", "int8"] = "fp32"
    films: dict[str, dict[str, int]]  # how many it learned from, by source and label
    self_check: dict[str, Numbers] = Field(default_factory=dict)  # a sample of each output for a synthetic input

    def saw(self, label: str) -> bool:
        return any(label in labels for labels in self.films.values())


class Models(Stored):
    preprocessing: Literal[1] = 1  # the pixel steps in `lungate.imaging` that the models were trained behind
    classes: tuple[str, ...]
    segmenter: ModelFile
    gate_threshold: float = Field(0.5, gt=0, lt=1)
    classifiers: tuple[ModelFile, ...] = Field(min_length=1)
    randgans: dict[str, ModelFile] = Field(min_length=1)  # by the class that each learned

    @property
    def files(self) -> list[ModelFile]:
        return [self.segmenter, *self.classifiers, *self.randgans.values()]

    def input_of(self, model: ModelFile) -> Input:
        if model is self.segmenter:
            return Input(reads="film", size=(model.size, model.size), normalisation="standard")
        return Input(reads=model.reads, size=(model.size, model.size), normalisation="tanh")

    @property
    def image_sizes(self) -> tuple[tuple[int, int], ...]:
        return tuple(sorted({each.size for each in map(self.input_of, self.files) if each.needs_own_size}))


class Doubts(Stored):
    """When the decision is indeterminate."""

    disagreement: float  # between members on either side of the threshold, in log-odds
    distance: float  # of the film's features from the nearest known class
    ages: tuple[float, float]


class Reference(Stored):
    """How a usual day's films score. Percentiles and drift are measured against it."""

    films: int
    not_screened: float
    probability: Numbers  # the 0th to 100th percentiles
    anomaly: Numbers
    anomaly_in_range: Numbers  # without children, say, who would make every adult look usual

    @classmethod
    def of(cls, probabilities: ArrayLike, anomalies: ArrayLike, in_range: ArrayLike, not_screened: int) -> Self:
        scores = {"probability": probabilities, "anomaly": anomalies, "anomaly_in_range": in_range}
        percentiles = {name: np.percentile(np.asarray(values), range(101)) for name, values in scores.items()}
        films = np.size(probabilities) + not_screened
        return cls(films=films, not_screened=not_screened / films, **percentiles)


class Release(Stored):
    format: Literal[1] = 1
    name: Name
    created: datetime = Field(default_factory=now)
    based_on: str = ""  # the release that this one was refitted from
    site_fitted: tuple[Literal["calibration", "prevalence", "reference"], ...] = ()
    limits: tuple[str, ...]
    quality: dict[str, float]
    target: str
    lookalike: str = ""  # the class of which the target is a kind
    calibration: Calibration
    doubts: Doubts
    fusion: Fusion
    models: Models
    anomaly: Anomaly
    reference: Reference

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        classes, members = len(self.models.classes), len(self.models.classifiers)
        if self.target not in self.models.classes:
            raise ValueError("the target is not one of the classes")
        if self.fusion.weights.shape != (members, classes, classes) or self.fusion.bias.shape != (classes,):
            raise ValueError("the fusion weights are for another ensemble")
        if not 0 <= self.anomaly.member < members:
            raise ValueError("the feature distance is for another ensemble")
        return self

    def refitted(self, name: str, /, *fitted: str, **changes: Any) -> Self:
        """A new release from this one. `fitted` names what a site made its own."""
        lineage = {
            "name": name,
            "based_on": self.name,
            "created": now(),
            "site_fitted": tuple(sorted({*self.site_fitted, *fitted})),
        }
        return self.model_copy(update=changes | lineage)

    @property
    def target_index(self) -> int:
        return self.models.classes.index(self.target)
