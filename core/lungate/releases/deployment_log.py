"""Writing `deployment.json` together with `deployments.jsonl`, the log of who changed it and when.

Two files cannot be replaced in one step. So the next version of each is written beside it, and both are then renamed,
the deployment first. A next log with no next deployment thus belongs to a change that was made, and wherever a command
is killed, the log has its change if and only if gateways saw it.
"""

import getpass
import json
import logging
import os
import socket
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from lungate.errors import ReleaseError
from lungate.files import sync_folder, write_atomically
from lungate.releases.deployment import Deployment, Served
from lungate.releases.manifest import now
from lungate.releases.repository import Repository
from lungate.releases.stored import Stored

FILE = "deployments.jsonl"
FORMAT = 1
Action = Literal["promote", "rollback", "canary", "shadow", "stop-canary", "stop-shadow", "prune"]
log = logging.getLogger(__name__)


def _user() -> str:
    """In a pipeline or under sudo, the account is not the person."""
    try:
        return os.environ.get("LUNGATE_USER") or os.environ.get("SUDO_USER") or getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return f"uid {os.getuid()}"


class Change(Stored):
    """One line of the log."""

    format: Literal[1] = 1
    time: datetime = Field(default_factory=now)
    user: str = Field(default_factory=_user)
    host: str = Field(default_factory=socket.gethostname)
    action: Action
    releases: tuple[str, ...]  # that it was about. Only a prune has several
    overrode: tuple[str, ...] = ()  # the objections that --force passed over
    before: Served | None  # None for a repository's first release
    after: Served


def deploy(
    repository: Repository, deployment: Deployment, action: Action, *releases: str, overrode: Sequence[str] = ()
) -> Deployment:
    """The caller holds the repository's lock."""
    before = repository.deployment().served if repository.deployment_file.exists() else None
    change = Change(action=action, releases=releases, overrode=tuple(overrode), before=before, after=deployment.served)
    log_file, next_log, next_deployment = _files(repository)
    if next_deployment.exists():  # a killed command changed nothing
        next_log.unlink(missing_ok=True)
    elif next_log.exists():  # or it did
        _rename(next_log, log_file)
    lines = [*_lines(repository), change.model_dump_json().encode()]
    write_atomically(next_deployment, deployment.model_dump_json(indent=1).encode() + b"\n")
    write_atomically(next_log, b"\n".join(lines) + b"\n")
    _rename(next_deployment, repository.deployment_file)
    _rename(next_log, log_file)
    return deployment


def changes(repository: Repository) -> list[Change]:
    """The oldest first. A damaged line hides no other."""
    found = []
    for number, line in enumerate(_lines(repository), 1):
        try:
            stored = json.loads(line)
            if stored["format"] > FORMAT:
                raise ReleaseError(f"{repository.root / FILE} has a newer format: upgrade Lungate")
            found.append(Change.model_validate(stored))
        except ValueError, KeyError, TypeError:
            log.warning("Line %d of %s is damaged, and is left out.", number, repository.root / FILE)
    return found


def _rename(file: Path, new: Path) -> None:
    """The order of the steps must also outlast a power cut."""
    file.replace(new)
    sync_folder(new.parent)


def _files(repository: Repository) -> tuple[Path, Path, Path]:
    """The log, its next version, and the deployment's."""
    return repository.root / FILE, repository.root / f".{FILE}.next", repository.root / ".deployment.json.next"


def _lines(repository: Repository) -> list[bytes]:
    """They are not parsed here, so that no damage to the log can stand in the way of a rollback."""
    log_file, next_log, next_deployment = _files(repository)
    pending = _read(next_log)
    if pending and not next_deployment.exists():
        return pending
    return _read(log_file)


def _read(file: Path) -> list[bytes]:
    try:
        return file.read_bytes().splitlines()
    except FileNotFoundError:
        return []
