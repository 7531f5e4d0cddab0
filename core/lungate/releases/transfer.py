"""Carrying a release to and from a folder or an fsspec URL, such as an S3 bucket.

A pushed release has a folder of its own, laid out as a repository, with a `SHA256SUMS` over every file.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lungate.errors import ReleaseError
from lungate.files import checksum
from lungate.releases import triton_config
from lungate.releases.manifest import Release
from lungate.releases.publishing import verify
from lungate.releases.repository import SUFFIX, Repository
from lungate.releases.store import Store

SUMS = "SHA256SUMS"
_DEPLOYMENT = "deployment.json"


def push(repository: Repository, release: Release, url: str) -> None:
    """Copy it to the folder of its name under `url`, and read it back. It goes on from any push that was cut short."""
    verify(repository, release)
    store = Store(url)
    if store.read(_DEPLOYMENT) is not None:  # Triton would take the new folder for a model
        raise ReleaseError(f"{store} is a repository: copy a release into it with `lungate release import`")
    # The manifest goes last, so that a release is never seen half there.
    names = [*_model_files(release), repository.manifest_file(release.name).name]
    sums = "".join(f"{checksum(repository.root / name)}  {name}\n" for name in names).encode()
    # A store has no locks, so whoever first writes the checksums owns the name.
    store.create(f"{release.name}/{SUMS}", sums)
    if store.read(f"{release.name}/{SUMS}") != sums:
        raise ReleaseError(f"{store} already has another release called {release.name}, and releases never change")
    for name in names:
        data, path = (repository.root / name).read_bytes(), f"{release.name}/{name}"
        if store.read(path) != data:
            store.write(path, data)
            if store.read(path) != data:
                raise ReleaseError(f"{path} in {store} differs from what was sent: push again")


def fetch(url: str, scratch: Repository) -> Release:
    """Copy into `scratch` the release that `url` names: a manifest, a pushed folder, or a repository's live release."""
    store, name = _find(url, scratch)
    sums = _checksums(store)

    def copy(path: str) -> None:
        if (data := store.read(path)) is None:
            raise ReleaseError(f"{store} has no {path}")
        if sums is not None and hashlib.sha256(data).hexdigest() != sums.get(path):
            raise ReleaseError(f"{path} in {store} does not match its checksum: it is damaged or half copied")
        (scratch.root / path).parent.mkdir(parents=True, exist_ok=True)
        (scratch.root / path).write_bytes(data)

    copy(scratch.manifest_file(name).name)
    with _named_as(store, scratch):
        release = scratch.release(name)
    for path in _model_files(release):
        copy(path)
    return release


def _model_files(release: Release) -> list[str]:
    here, files = Repository(Path()), list[Path]()
    for model in release.models:
        files += [here.model_file(model), Path(model.name, triton_config.FILE)]
    return list(dict.fromkeys(map(str, files)))


def _find(url: str, scratch: Repository) -> tuple[Store, str]:
    """The release's folder and name. Nothing is listed, since not every store can."""
    if url.endswith(SUFFIX):
        manifest = url.rpartition("/")[2]
        return Store(url.removesuffix(manifest) or "."), manifest.removesuffix(SUFFIX)
    store = Store(url)
    if (deployment := store.read(_DEPLOYMENT)) is not None:
        scratch.deployment_file.write_bytes(deployment)
        with _named_as(store, scratch):
            return store, scratch.deployment().live
    for path in _checksums(store) or ():
        if path.endswith(SUFFIX):
            return store, path.removesuffix(SUFFIX)
    raise ReleaseError(f"{store} is no release: name a manifest, a repository, or a folder that `push` made")


def _checksums(store: Store) -> dict[str, str] | None:
    """By path. A repository has none, and there the manifest's checksums of the models must do."""
    if (sums := store.read(SUMS)) is None:
        return None
    return {path: digest for digest, path in re.findall(r"(\w{64})  (\S+)", sums.decode(errors="replace"))}


@contextmanager
def _named_as(store: Store, scratch: Repository) -> Iterator[None]:
    """An error about a copy should name the original."""
    try:
        yield
    except ReleaseError as error:
        raise ReleaseError(str(error).replace(str(scratch.root), str(store))) from error
