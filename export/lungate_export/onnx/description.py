"""The TOML file beside an ONNX model, which says what the graph cannot."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, PositiveFloat, PositiveInt, StringConstraints, ValidationError, model_validator

from lungate.errors import LungateError, explain
from lungate.releases.model import Reads
from lungate.releases.stored import Stored
from lungate.tables.labels import class_name

_EXAMPLE = """classes = ["negative", "covid"]     # or findings = [...], for one sigmoid each
reads = "film"                      # or "lungs"
mean = [0.485, 0.456, 0.406]        # of pixels from 0 to 1
std = [0.229, 0.224, 0.225]"""


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Label = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f\x7f-\x9f]{1,64}$")]
OneOrMany = BeforeValidator(_as_list)


class Description(Stored):
    classes: tuple[Label, ...] = ()  # in the order of the graph's output
    findings: tuple[Label, ...] = ()
    reads: Reads = "film"
    mean: Annotated[tuple[float, ...], OneOrMany] = (0,)
    std: Annotated[tuple[PositiveFloat, ...], OneOrMany] = (1,)
    trained_on_data: bool = True
    activation_map: str | None = None  # the name of an output of label x rows x columns
    # These are needed only where the graph leaves them open.
    size: Annotated[tuple[PositiveInt, ...], OneOrMany] = ()
    output: str | None = None
    values: Literal["logits", "probabilities"] | None = None

    @model_validator(mode="after")
    def _names_its_outputs(self) -> Self:
        if bool(self.classes) == bool(self.findings):
            raise ValueError("give either classes or findings")
        if len(self.classes) == 1:
            raise ValueError("give at least two classes, or call the one a finding")
        if len({class_name(label) for label in self.labels}) < len(self.labels):
            raise ValueError("a class or finding is named twice")
        if len(self.size) > 2:
            raise ValueError("size is one number, or the rows and the columns")
        if max(abs(value) for value in self.mean) > 1:
            raise ValueError("mean and std are of pixels from 0 to 1: divide them by 255")
        return self

    @property
    def labels(self) -> tuple[str, ...]:
        """Classes are spelt as a manifest's labels are read. Findings keep their spelling."""
        return self.findings or tuple(class_name(name) for name in self.classes)


def read_description(model: Path) -> Description:
    file = model.with_suffix(".toml")
    if not file.is_file():
        raise LungateError(f"{model} needs a description beside it. Write {file}, like this:\n\n{_EXAMPLE}")
    try:
        return Description.model_validate(tomllib.loads(file.read_text("utf-8-sig")))
    except ValidationError as error:
        raise LungateError(f"{file}: {explain(error)}") from error
    except ValueError as error:
        raise LungateError(f"{file} is no TOML file: {error}") from error
