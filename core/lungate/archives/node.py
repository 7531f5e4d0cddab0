"""What runs in a worker process on a node of a Ray cluster."""

import json
import socket
import tempfile
from collections.abc import Iterable, Mapping
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from lungate.archives.entries import Entry
from lungate.archives.headers import silence_pydicom
from lungate.archives.reading import Reader
from lungate.archives.rows import Layout, screen_rows
from lungate.errors import LungateError
from lungate.machine import keep_freed_memory
from lungate.releases.manifest import Release
from lungate.releases.repository import Repository
from lungate.screener import Screener

_THREADS = 2  # one film is decoded while another is in the networks


class Job(NamedTuple):
    layout: Layout
    lungate_version: str
    release_files: Any  # Ray's reference to what `pack` returned


def pack(repository: Repository, release: Release) -> dict[str, bytes]:
    """A release's files by their paths in a repository, so that no node needs a copy of that."""
    files = [repository.manifest_file(release.name), *map(repository.verified, release.models)]
    return {str(file.relative_to(repository.root)): file.read_bytes() for file in files}


def screen_batch(batch: Mapping[str, Iterable[str]], job: Job) -> dict[str, list[str]]:
    """Entries and rows travel as JSON. A failure is returned too, since Ray would bury its message in a traceback."""
    entries = list(map(str, batch["entry"]))
    try:
        screener, reader = _load(job)
        rows = screen_rows(map(Entry.from_json, entries), reader, screener.screen, job.layout, _THREADS)
        return {"entry": entries, "row": [json.dumps(row) for row in rows], "failure": [""] * len(entries)}
    except LungateError as error:
        return {"entry": [""], "row": [""], "failure": [f"on the node {socket.gethostname()}, {error}"]}


@lru_cache(1)
def _load(job: Job) -> tuple[Screener, Reader]:
    """Once in each process. Ray ends the process with the job, and its decoder ends with it."""
    import ray

    if (own := version("lungate")) != job.lungate_version:
        raise LungateError(f"Lungate has version {own}, and not {job.lungate_version}: install the same on each node")
    silence_pydicom()
    keep_freed_memory()
    files: dict[str, bytes] = ray.get(job.release_files)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        return Screener(folder, job.layout.release, workers=1), Reader()
