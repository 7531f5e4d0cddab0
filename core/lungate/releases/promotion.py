"""Changing what is live. Gateways follow `deployment.json`, so the right to write it is the right to deploy."""

import shutil
from collections.abc import Callable
from contextlib import suppress

from lungate.errors import ReleaseError
from lungate.releases.manifest import Release
from lungate.releases.publishing import deploy, verify, writing
from lungate.releases.repository import Deployment, Repository

_HISTORY = 50


def promote(repository: Repository, name: str, judge: Callable[[Release, Release], None]) -> Deployment:
    """`judge` sees the live release and the candidate, and raises to refuse."""
    with writing(repository):
        now, candidate = repository.deployment(), repository.release(name)
        verify(repository, candidate)
        if name == now.live:
            return now
        try:
            live = repository.release(now.live)
        except ReleaseError:  # a damaged live release must not block its own replacement
            pass
        else:
            judge(live, candidate)
        return _go_live(repository, now, name, (*now.history, now.live)[-_HISTORY:])


def roll_back(repository: Repository) -> Deployment:
    with writing(repository):
        now = repository.deployment()
        if not now.history:
            raise ReleaseError("no earlier release has been live")
        verify(repository, repository.release(now.history[-1]))
        return _go_live(repository, now, now.history[-1], now.history[:-1])


def try_out(repository: Repository, role: str, name: str | None, share: float = 0) -> Deployment:
    """Start, or with no name stop, a canary or a shadow."""
    with writing(repository):
        now = repository.deployment()
        if name == now.live:
            raise ReleaseError(f"{name} is live already")
        if name:
            verify(repository, repository.release(name))
        changed = now.model_copy(
            update={role: name} | ({"canary_share": share if name else 0} if role == "canary" else {})
        )
        deploy(repository, changed)
        return changed


def prunable(repository: Repository, keep: int) -> list[str]:
    """Releases that were live once, beyond the last `keep`. One that never was may be someone's candidate."""
    now = repository.deployment()
    recent = [name for name in dict.fromkeys(reversed(now.history)) if name not in now.roles.values()]
    return [name for name in recent[keep:] if repository.manifest_file(name).exists()]


def prune(repository: Repository, names: list[str]) -> None:
    """Delete these releases, and each model version of theirs that no other release uses."""
    with writing(repository):
        now = repository.deployment()
        if in_use := set(names) & set(now.roles.values()):
            raise ReleaseError(f"{', '.join(sorted(in_use))} is being served")
        if unknown := set(names) - set(repository.names()):
            raise ReleaseError(f"there is no release called {', '.join(sorted(unknown))}")
        # A manifest that stays and cannot be read stops us: there is no telling which models it needs.
        staying = [repository.release(name) for name in repository.names() if name not in names]
        needed = {repository.model_file(model).parent for release in staying for model in release.models.files}
        theirs = set()
        for name in names:
            with suppress(ReleaseError):
                theirs |= {repository.model_file(model).parent for model in repository.release(name).models.files}
        deploy(repository, now.model_copy(update={"history": tuple(name for name in now.history if name not in names)}))
        for name in names:
            repository.manifest_file(name).unlink(missing_ok=True)
        for folder in theirs - needed:
            shutil.rmtree(folder, ignore_errors=True)


def _go_live(repository: Repository, now: Deployment, name: str, history: tuple[str, ...]) -> Deployment:
    """A trial of the release that goes live is over. Other trials go on."""
    ended = {role: None for role, tried in now.roles.items() if tried == name}
    changed = now.model_copy(update=ended | {"live": name, "history": history})
    deploy(repository, changed)
    return changed
