"""Writing to a repository. Models go in first and the manifest last, so a release is never seen half there."""

import fcntl
import itertools
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lungate.errors import ReleaseError
from lungate.files import checksum, write_atomically
from lungate.inference import selfcheck
from lungate.inference.local import LocalBackend, Session
from lungate.releases import triton_config
from lungate.releases.manifest import ModelFile, Models, Release
from lungate.releases.repository import PACKAGED, Deployment, Repository


@contextmanager
def writing(repository: Repository) -> Iterator[None]:
    """One writer at a time. Readers need no lock."""
    if repository.root.resolve() == PACKAGED:
        raise ReleaseError("the starter inside the package is read-only: make your own with `lungate release init DIR`")
    repository.root.mkdir(parents=True, exist_ok=True)
    lock = os.open(repository.root / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


def check_free(repository: Repository, name: str) -> None:
    if repository.manifest_file(name).exists():
        raise ReleaseError(f"{repository.root} already has a release called {name}, and releases never change")


def stage(scratch: Repository, like: ModelFile, graph: bytes) -> ModelFile:
    """Put a graph in a scratch repository with its config, and record its checksum and self-check."""
    file = scratch.model_file(like)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(graph)
    config = triton_config.make(like.name, file, gpu=like.precision == "fp16")
    (file.parents[1] / triton_config.FILE).write_bytes(triton_config.dumps(config))
    expected = like.self_check or selfcheck.sample(Session(file)(selfcheck.phantom((1, like.size, like.size))))
    return like.model_copy(update={"sha256": checksum(file), "self_check": expected})


def each_model(models: Models, change: Callable[[ModelFile], ModelFile]) -> Models:
    changed = {
        "segmenter": change(models.segmenter),
        "classifiers": tuple(map(change, models.classifiers)),
        "randgans": {label: change(model) for label, model in models.randgans.items()},
    }
    return models.model_copy(update=changed)


def verify(repository: Repository, release: Release) -> None:
    """Checksums, self-checks and configs."""
    LocalBackend().open(repository.graphs(release.models.files))
    for model in release.models.files:
        triton_config.check(repository.root / model.name, repository.model_file(model))


def publish(source: Repository, release: Release, target: Repository) -> Release:
    """Copy a release in, under version numbers that are free there. A repository's first release goes live."""
    verify(source, release)
    with writing(target):
        check_free(target, release.name)
        models = each_model(release.models, lambda model: _copy(source, model, target))
        release = release.model_copy(update={"models": models})
        write_atomically(target.manifest_file(release.name), release.model_dump_json(indent=1).encode() + b"\n")
        if not target.deployment_file.exists():
            deploy(target, Deployment(live=release.name))
    return release


def deploy(repository: Repository, deployment: Deployment) -> None:
    write_atomically(repository.deployment_file, deployment.model_dump_json(indent=1).encode() + b"\n")


def versions(folder: Path) -> list[int]:
    return sorted(int(entry.name) for entry in folder.iterdir() if entry.name.isdecimal())


def _copy(source: Repository, model: ModelFile, target: Repository) -> ModelFile:
    folder = _folder_for(source, model, target)
    for version in versions(folder):
        placed = model.model_copy(update={"name": folder.name, "version": version})
        if target.model_file(placed).is_file() and checksum(target.model_file(placed)) == model.sha256:
            return placed
    # A number is never used twice, even once pruned: a running Triton may still hold the old graph under it.
    counter = folder / ".last-version"
    version = 1 + max([int(counter.read_text()) if counter.exists() else 0, *versions(folder)])
    write_atomically(counter, f"{version}\n".encode())
    draft = folder / ".draft"  # Triton reads only numbered folders
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    write_atomically(draft / "model.onnx", source.verified(model).read_bytes())
    draft.rename(folder / str(version))
    return model.model_copy(update={"name": folder.name, "version": version})


def _folder_for(source: Repository, model: ModelFile, target: Repository) -> Path:
    """The model's own name, or a numbered one if that is taken by a model of other shapes."""
    config = triton_config.read(source.root / model.name)
    for copy in itertools.count(1):
        folder = target.root / (model.name if copy == 1 else f"{model.name}_{copy}")
        if not (folder / triton_config.FILE).exists():
            folder.mkdir(exist_ok=True)
            config.name = folder.name
            write_atomically(folder / triton_config.FILE, triton_config.dumps(config))
        if triton_config.interface(triton_config.read(folder)) == triton_config.interface(config):
            break
    return folder
