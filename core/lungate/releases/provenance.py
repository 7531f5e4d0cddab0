"""How a model was made. It names no patient, no film and no path, so a release may leave the site that trained it."""

import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

from pydantic import JsonValue

from lungate.releases.stored import Stored

_CHECKOUT = Path(__file__).resolve().parents[3]


class Training(Stored):
    """From the checkpoint of a `lungate train` run."""

    recipe: dict[str, JsonValue]  # not typed, since serving must open a release of any kind of model
    seed: int
    data_digest: str
    code_versions: tuple[str, ...]  # each that trained it, in order. One that was not recorded is ""
    processes: int
    # Of the models that cut out its lungs, that it started from, and that taught it.
    segmenter_checksum: str
    init_checksum: str
    teacher_checksums: tuple[str, ...]


class Provenance(Stored):
    source_checksum: str  # of the checkpoint or ONNX file that it was exported from
    training: Training | None = None  # None for a model that Lungate did not train


@cache
def code_version() -> str:
    """Such as `0.2.0`, or `0.2.0+g1d83dd5a40c2` when run from a checkout, with `.dirty` if its code was edited."""
    released = version("lungate")
    if not (_CHECKOUT / ".git").exists() or not (_CHECKOUT / "core/lungate").is_dir():
        return released
    try:
        commit = _git("rev-parse", "--short=12", "HEAD")
        edits = _git("status", "--porcelain", "--", "core", "training", "export")
    except OSError, subprocess.CalledProcessError:  # such as in a container with no git
        return released
    return f"{released}+g{commit}.dirty" if edits else f"{released}+g{commit}"


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(_CHECKOUT), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
