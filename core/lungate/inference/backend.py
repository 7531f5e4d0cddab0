"""What every backend does: it runs graphs, and knows nothing of what they mean."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from lungate.arrays import Array

INPUT = "image"  # export gives every graph this one input, of float32, with a free batch axis
Precision = Literal["fp32", "fp16", "int8"]
Outputs = dict[str, Array]  # by tensor name, without the batch axis


class Call(NamedTuple):
    sha256: str  # of the graph
    image: Array  # without the batch axis
    outputs: Collection[str]  # the names of those that are wanted


@dataclass(frozen=True)
class Graph:
    """One version of a model in a repository, whose file has been checked against `sha256`."""

    name: str
    version: int
    sha256: str
    file: Path
    input_shape: tuple[int, int, int]  # channels, rows and columns
    precision: Precision
    self_check: Outputs  # a sample of each output, for a synthetic input


class Runner(Protocol):
    """Some graphs, loaded. They stay loaded for as long as anything holds the runner."""

    @property
    def wants_batches(self) -> bool:
        """Whether a batch takes hardly longer than one film, as on a GPU, so that films gain by waiting for others."""

    def run(self, calls: Sequence[Call], headers: Mapping[str, str]) -> list[Outputs]:
        """Run every call in one round trip, or raise `BackendError`. `headers` carry a trace to a remote backend."""

    def refresh(self) -> bool:
        """Reload whatever was lost, and say whether films can be served."""


class Backend(Protocol):
    def open(self, graphs: Sequence[Graph]) -> Runner:
        """Load and self-check, or raise `ReleaseError` (the release's fault) or `BackendError`."""
