"""Deleting old releases, and the models that only they use."""

import shutil
from contextlib import suppress

from lungate.errors import ReleaseError
from lungate.releases.deployment_log import deploy
from lungate.releases.publishing import record_last_version, writing
from lungate.releases.repository import Repository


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
        needed = {repository.model_file(model).parent for release in staying for model in release.models}
        theirs = set()
        for name in names:
            with suppress(ReleaseError):
                theirs |= {repository.model_file(model).parent for model in repository.release(name).models}
        if names:
            history = tuple(name for name in now.history if name not in names)
            deploy(repository, now.model_copy(update={"history": history}), "prune", *names)
        for name in names:
            repository.manifest_file(name).unlink(missing_ok=True)
        for folder in theirs - needed:
            if folder.exists():
                record_last_version(folder.parent)
                shutil.rmtree(folder)
