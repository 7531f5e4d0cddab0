"""What every backend does: it runs graphs, and knows nothing of what they mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from lungate.arrays import Array

INPUT = "image"  # export gives every graph this one input, of float32, with a free batch axis
Precision = Literal["fp32", "fp16", "int8"]
Outputs = dict[str, Array]  # by tensor name, without the batch axis
Call = tuple[str, Array]  # a graph's checksum, and one input without its batch axis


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

    def run(self, calls: Sequence[Call], headers: Mapping[str, str]) -> list[Outputs]:
        """Run every call, or raise `BackendError`. `headers` carry a trace to a remote backend."""

    def refresh(self) -> bool:
        """Reload whatever was lost, and say whether films can be served."""


class Backend(Protocol):
    def open(self, graphs: Sequence[Graph]) -> Runner:
        """Load and self-check, or raise `ReleaseError` (the release's fault) or `BackendError`."""
