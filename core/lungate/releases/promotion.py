"""Changing what is served. Gateways follow `deployment.json`, so the right to write it is the right to deploy.

Checks can take minutes, so they hold no lock, and a rollback never waits for them. A change is made only if the live
release is still the one that was checked against.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from lungate.errors import ReleaseError
from lungate.releases.deployment import Deployment
from lungate.releases.deployment_log import deploy
from lungate.releases.guards import objections, unanswered
from lungate.releases.manifest import Release
from lungate.releases.publishing import check_writable, publish, verify, writing
from lungate.releases.repository import Repository, locate

log = logging.getLogger(__name__)

_HISTORY = 50
Comparison = Callable[[Release, Release], list[str]]  # from the live release and the candidate, to objections


def initialise(repository: Repository) -> Deployment:
    """Make the starter live in a folder that has no deployment, going on from any attempt that was cut short."""
    home, starter = locate(None, None)
    if others := [name for name in repository.names() if name != starter.name]:
        raise ReleaseError(f"{repository.root} holds {', '.join(others)}: make one live with `lungate release promote`")
    if repository.manifest_file(starter.name).exists():
        return promote(repository, starter.name)
    publish(home, starter, repository)
    return repository.deployment()


def promote(repository: Repository, name: str, *, force: bool = False, compare: Comparison | None = None) -> Deployment:
    seen = repository.deployment().live if repository.deployment_file.exists() else None
    candidate = _checked(repository, name)
    if name == seen:
        return repository.deployment()
    live = _readable(repository, seen)
    found = objections(live, candidate)
    if live and compare and (force or not found):
        found += compare(live, candidate)
    _refuse(f"{name} was not promoted", found, force)
    if live and "reference" in live.site_fitted and "reference" not in candidate.site_fitted:
        log.warning("This site's own drift reference in %s is lost. See `lungate release reference`.", live.name)
    with _unchanged(repository, seen, name) as now:
        if now is None:
            changed = Deployment(live=name)
        else:
            changed = _with_live(repository, now, candidate, [*now.history, now.live][-_HISTORY:])
        return deploy(repository, changed, "promote", name, overrode=found)


def roll_back(repository: Repository) -> Deployment:
    check_writable(repository)
    seen = repository.deployment()
    history = list(seen.history)
    while history and history[-1] == seen.live:  # the release between the two has been pruned
        history.pop()
    if not history:
        raise ReleaseError("no earlier release is left to go back to")
    earlier = _checked(repository, history.pop())
    with _unchanged(repository, seen.live, earlier.name) as now:
        assert now
        changed = _with_live(repository, now, earlier, [name for name in history if name in now.history])
        return deploy(repository, changed, "rollback", earlier.name)


def start_canary(repository: Repository, name: str, share: float, *, force: bool = False) -> Deployment:
    """A canary answers patients' films for real, so it must be fit to be promoted."""
    seen, candidate = _trial(repository, name)
    found = objections(_readable(repository, seen), candidate)
    _refuse(f"{name} was not made the canary", found, force)
    with _unchanged(repository, seen, name) as now:
        assert now
        changed = now.model_copy(update={"canary": name, "canary_share": share})
        return deploy(repository, changed, "canary", name, overrode=found)


def start_shadow(repository: Repository, name: str) -> Deployment:
    seen, _ = _trial(repository, name)
    with _unchanged(repository, seen, name) as now:
        assert now
        return deploy(repository, now.model_copy(update={"shadow": name}), "shadow", name)


def stop_trial(repository: Repository, role: Literal["canary", "shadow"]) -> Deployment:
    with writing(repository):
        now = repository.deployment()
        if role not in now.roles:
            return now
        return deploy(
            repository, now.without(role), "stop-canary" if role == "canary" else "stop-shadow", now.roles[role]
        )


def _trial(repository: Repository, name: str) -> tuple[str, Release]:
    """The live release's name, and the checked candidate."""
    live = repository.deployment().live
    if name == live:
        raise ReleaseError(f"{name} is live already")
    return live, _checked(repository, name)


def _checked(repository: Repository, name: str) -> Release:
    check_writable(repository)
    release = repository.release(name)
    verify(repository, release)
    return release


def _readable(repository: Repository, name: str | None) -> Release | None:
    """A damaged release must not block its own replacement."""
    try:
        return repository.release(name) if name else None
    except ReleaseError:
        return None


def _refuse(refusal: str, reasons: Sequence[str], force: bool) -> None:
    if reasons and not force:
        raise ReleaseError(f"{refusal}: {'; and '.join(reasons)}. --force does it all the same.")
    for reason in reasons:
        log.warning("Going on by force, although %s.", reason)


@contextmanager
def _unchanged(repository: Repository, seen: str | None, name: str) -> Iterator[Deployment | None]:
    """Holds the lock and gives the deployment, if `seen` is still live and the release `name` is still there."""
    with writing(repository):
        now = repository.deployment() if repository.deployment_file.exists() else None
        live = now.live if now else None
        if live != seen:
            raise ReleaseError(
                f"another command made {live} live while {name} was being checked, so this one changed nothing. "
                "Run it again if you still want it."
            )
        if not repository.manifest_file(name).exists():
            raise ReleaseError(f"{name} was pruned while it was being checked")
        yield now


def _with_live(repository: Repository, now: Deployment, release: Release, history: Sequence[str]) -> Deployment:
    """Its own trial is over, and so is a canary that answers another question. Other trials go on."""
    changed = now.model_copy(update={"live": release.name, "history": tuple(history)})
    for role in ("canary", "shadow"):
        if now.roles.get(role) == release.name:
            changed = changed.without(role)
    canary = _readable(repository, changed.canary)
    if canary and (reasons := unanswered(release, canary)):
        log.warning("The canary %s is stopped, because %s.", canary.name, reasons[0])
        changed = changed.without("canary")
    return changed
