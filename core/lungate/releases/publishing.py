"""Writing to a repository. Models go in first and the manifest last, so a release is never seen half there."""

import fcntl
import itertools
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lungate.errors import ReleaseError
from lungate.files import checksum, write_atomically
from lungate.inference import selfcheck
from lungate.inference.local import LocalBackend, Session
from lungate.releases import triton_config
from lungate.releases.deployment import Deployment
from lungate.releases.deployment_log import deploy
from lungate.releases.manifest import Release
from lungate.releases.model import ModelFile
from lungate.releases.repository import PACKAGED, Repository

log = logging.getLogger(__name__)


@contextmanager
def writing(repository: Repository) -> Iterator[None]:
    """One writer at a time, so do slow checks before this. Readers need no lock."""
    check_writable(repository)
    repository.root.mkdir(parents=True, exist_ok=True)
    lock = os.open(repository.root / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log.warning("Waiting for another command to finish writing to %s", repository.root)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


def check_writable(repository: Repository) -> None:
    if repository.root.resolve() == PACKAGED:
        raise ReleaseError("the starter inside the package is read-only: make your own with `lungate release init DIR`")


def check_free(repository: Repository, name: str) -> None:
    if repository.manifest_file(name).exists():
        raise ReleaseError(f"{repository.root} already has a release called {name}, and releases never change")


def stage(scratch: Repository, like: ModelFile, graph: bytes, *, gpu: bool = False) -> ModelFile:
    """Put a graph in a scratch repository with its config, and record its checksum and self-check."""
    file = scratch.model_file(like)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(graph)
    config = triton_config.make(like, file, gpu=gpu)
    (file.parents[1] / triton_config.FILE).write_bytes(triton_config.dumps(config))
    expected = like.self_check or selfcheck.sample(Session(file)(selfcheck.phantom(like.input.shape)))
    return like.model_copy(update={"sha256": checksum(file), "self_check": expected})


def verify(repository: Repository, release: Release) -> None:
    """Checksums, self-checks and configs."""
    LocalBackend().open(repository.graphs(release.models))
    for model in release.models:
        triton_config.check(repository.root / model.name, repository.model_file(model))


def publish(source: Repository, release: Release, target: Repository) -> Release:
    """Copy a release in, under version numbers that are free there. A repository's first release goes live."""
    verify(source, release)
    with writing(target):
        check_free(target, release.name)
        models = tuple(_copy(source, model, target) for model in release.models)
        release = release.model_copy(update={"models": models})
        write_atomically(target.manifest_file(release.name), release.model_dump_json(indent=1).encode() + b"\n")
        if not target.deployment_file.exists():
            deploy(target, Deployment(live=release.name), "promote", release.name)
    return release


def versions(folder: Path) -> list[int]:
    return sorted(int(entry.name) for entry in folder.iterdir() if entry.name.isdecimal())


def record_last_version(folder: Path) -> None:
    """A number is never used twice, even once pruned: a running Triton may still hold the old graph under it."""
    write_atomically(_counter(folder), f"{_last_version(folder)}\n".encode())


def _counter(folder: Path) -> Path:
    """Beside the model's folder, because a changed file inside it makes Triton reload every version."""
    return folder.with_name(f".{folder.name}.last-version")


def _last_version(folder: Path) -> int:
    counters = _counter(folder), folder / ".last-version"  # stored repositories may have it in either place
    return max([0, *versions(folder), *(int(file.read_text()) for file in counters if file.exists())])


def _copy(source: Repository, model: ModelFile, target: Repository) -> ModelFile:
    folder = _folder_for(source, model, target)
    for version in versions(folder):
        placed = model.model_copy(update={"name": folder.name, "version": version})
        if target.model_file(placed).is_file() and checksum(target.model_file(placed)) == model.sha256:
            return placed
    version = 1 + _last_version(folder)
    draft = folder / ".draft"  # Triton reads only numbered folders
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    write_atomically(draft / "model.onnx", source.verified(model).read_bytes())
    draft.rename(folder / str(version))
    record_last_version(folder)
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
