"""Where the graphs run. Both backends read the same repository."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from lungate.arrays import Array
from lungate.releases.manifest import ModelFile

Outputs = dict[str, Array]
Call = tuple[ModelFile, Array]  # a model, and one input without its batch axis


class Runner(Protocol):
    """Some models, loaded. They stay loaded for as long as anything holds the runner."""

    def run(self, calls: Sequence[Call], headers: Mapping[str, str]) -> list[Outputs]:
        """Run every call, or raise `BackendError`. `headers` carry a trace to a remote backend."""

    def refresh(self) -> bool:
        """Reload whatever was lost, and say whether films can be served."""


class Backend(Protocol):
    def open(self, models: Sequence[ModelFile]) -> Runner:
        """Verify, load and self-check, or raise `ReleaseError` (the release's fault) or `BackendError`."""
