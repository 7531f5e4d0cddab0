"""A model on its way into a release, whether from a checkpoint or from another's ONNX file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lungate.arrays import Array
from lungate.releases.model import ModelFile


@dataclass(frozen=True)
class NewModel:
    path: Path
    entry: ModelFile  # its checksum and self-check are filled in when it is staged
    make_graph: Callable[[], bytes]
    check_graph: Callable[[Path, Array], None] | None = None  # given the staged file and a batch of real inputs
    segmenter_checksum: str = ""  # of the segmenter whose crops it learned from
    without_sources: tuple[str, ...] = ()
    lookalikes: Mapping[str, str] = field(default_factory=dict)
    trained_on_data: bool = False  # it has no record of its films, so the training split of --data stands for them
