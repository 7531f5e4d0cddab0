"""A Triton model repository, with release manifests and `deployment.json` at its top."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lungate.errors import ReleaseError, explain
from lungate.files import checksum
from lungate.inference.backend import Graph
from lungate.releases.deployment import Deployment
from lungate.releases.manifest import FORMAT, Release
from lungate.releases.model import ModelFile
from lungate.releases.stored import NAME, Stored
from lungate.releases.upgrades import upgrade

SUFFIX = ".release.json"
PACKAGED = Path(__file__).resolve().parents[1] / "model_repository"
# The segmenters of earlier starters. The present one learned from their lungs, so each may stand for the other.
_EARLIER_SEGMENTERS = {"98016f2cabd9b84c4ce5cd8abd5619deefe7289410edb42217a08b867ca016d9"}


def starter() -> Path:
    """The starter release: inside the package when installed from a wheel, else at the top of the checkout."""
    return PACKAGED if PACKAGED.is_dir() else PACKAGED.parents[2] / PACKAGED.name


@dataclass(frozen=True)
class Repository:
    root: Path

    @property
    def deployment_file(self) -> Path:
        return self.root / "deployment.json"

    def manifest_file(self, name: str) -> Path:
        if not re.fullmatch(NAME, name):
            raise ReleaseError(
                f"{name!r} is no release name: use up to 64 letters, digits, dots, dashes and underscores"
            )
        return self.root / f"{name}{SUFFIX}"

    def model_file(self, model: ModelFile) -> Path:
        return self.root / model.name / str(model.version) / "model.onnx"

    def names(self) -> list[str]:
        return sorted(file.name.removesuffix(SUFFIX) for file in self.root.glob(f"[!.]*{SUFFIX}"))

    def deployment(self) -> Deployment:
        if not self.deployment_file.exists():
            raise ReleaseError(f"{self.root} is no Lungate repository: it has no deployment.json")
        return _read(self.deployment_file, 1, Deployment.model_validate)

    def release(self, name: str | None = None) -> Release:
        """By name, or else the live one."""
        name = name or self.deployment().live
        if not (file := self.manifest_file(name)).exists():
            raise ReleaseError(f"{self.root} has no release called {name}. It has: {', '.join(self.names()) or 'none'}")
        release = _read(file, FORMAT, lambda manifest: Release.model_validate(upgrade(manifest)))
        if release.name != name:
            raise ReleaseError(f"{file} is the manifest of another release, {release.name}")
        return release

    def verified(self, model: ModelFile) -> Path:
        """The model's file, if it is the very one that the release pins."""
        file, name = self.model_file(model), f"{model.name} version {model.version}"
        if not file.is_file():
            raise ReleaseError(f"{name} is missing from the repository")
        if checksum(file) != model.sha256:
            raise ReleaseError(f"{name} does not match its checksum: it is damaged, half copied or another model")
        return file

    def graph(self, model: ModelFile) -> Graph:
        """What a backend needs to run the model."""
        file = self.verified(model)
        return Graph(
            model.name, model.version, model.sha256, file, model.input.shape, model.precision, model.self_check
        )

    def graphs(self, models: Sequence[ModelFile]) -> list[Graph]:
        return [self.graph(model) for model in models]


def locate(root: Path | None, release: str | None) -> tuple[Repository, Release]:
    """What a command's --repository and --release mean. The latter may be a manifest's path, or a repository's."""
    if release and release.endswith(SUFFIX):
        root, release = Path(release).parent, Path(release).name.removesuffix(SUFFIX)
    elif release and not root and (Path(release) / "deployment.json").exists():
        root, release = Path(release), None
    repository = Repository(root or starter())
    return repository, repository.release(release)


def same_segmenter(checksum: str, other: str) -> bool:
    """Whether a model that learned from one's lungs may be given the other's."""
    if checksum == other:
        return True
    return {checksum, other} <= {*_EARLIER_SEGMENTERS, locate(None, None)[1].segmenter.sha256}


def _read[S: Stored](file: Path, newest_format: int, parse: Callable[[Any], S]) -> S:
    try:
        stored = json.loads(file.read_text("utf-8-sig"))
        if stored.get("format", 1) > newest_format:
            raise ReleaseError(f"{file} has a newer format: upgrade Lungate")
        return parse(stored)
    except (OSError, UnicodeDecodeError) as error:
        raise ReleaseError(f"{file} cannot be read: {error}") from error
    except ValidationError as error:
        raise ReleaseError(f"{file} is damaged: {explain(error)}") from error
    except json.JSONDecodeError as error:
        raise ReleaseError(f"{file} is damaged: {error}") from error
    except (ArithmeticError, AttributeError, KeyError, TypeError) as error:  # an upgrade reads it before any check
        raise ReleaseError(f"{file} is damaged: a part is missing, or is of the wrong kind") from error
