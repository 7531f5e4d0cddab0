"""Choosing what a repository's gateways serve."""

from pathlib import Path

import click

from lungate.commands.options import FOLDER, data_option, split_option
from lungate.commands.table_options import table_options
from lungate.errors import ReleaseError
from lungate.releases import promotion
from lungate.releases.deployment import Deployment, Served
from lungate.releases.manifest import Release
from lungate.releases.repository import Repository
from lungate.tables.options import TableOptions
from lungate_export.commands.release.comparing import compare_on
from lungate_export.commands.release.options import site_option

_stop_option = click.option("--stop", is_flag=True, help="End it.")
_force_option = click.option(
    "--force", is_flag=True, help="Even if it is weak, answers another question, or drops a site's fit."
)


@click.command()
@click.argument("folder", type=FOLDER)
@click.option("--exist-ok", is_flag=True, help="Do nothing if it is a repository already.")
def init(folder: Path, exist_ok: bool) -> None:
    """Make a site's repository, with the starter release live."""
    if not (repository := Repository(folder)).deployment_file.exists():
        promotion.initialise(repository)
    elif not exist_ok:
        raise ReleaseError(f"{folder} is a repository already")
    _say(repository.deployment())


@click.command()
@click.argument("name")
@data_option(required=False)
@table_options()
@split_option
@_force_option
@site_option
def promote(
    name: str, data: Path | None, reading: TableOptions, split: str | None, force: bool, repository: Repository
) -> None:
    """Check a release and make it live. With --data, refuse one that does worse than the live release."""

    def compare(live: Release, candidate: Release) -> list[str]:
        worse = compare_on(repository, live, candidate, data, reading, split) if data else []
        return [f"it is worse in {', '.join(worse)}"] if worse else []

    _say(promotion.promote(repository, name, force=force, compare=compare))


@click.command()
@site_option
def rollback(repository: Repository) -> None:
    """Make the release that was live before live again."""
    _say(promotion.roll_back(repository))


@click.command()
@click.argument("name", required=False)
@_stop_option
@click.option(
    "--share", type=click.FloatRange(0, 1, min_open=True), default=0.05, show_default=True, help="Of studies."
)
@_force_option
@site_option
def canary(name: str | None, stop: bool, share: float, force: bool, repository: Repository) -> None:
    """Let a release answer a share of films."""
    _check_name_or_stop(name, stop)
    if name:
        _say(promotion.start_canary(repository, name, share, force=force))
    else:
        _say(promotion.stop_trial(repository, "canary"))


@click.command()
@click.argument("name", required=False)
@_stop_option
@site_option
def shadow(name: str | None, stop: bool, repository: Repository) -> None:
    """Run a release beside the live one when there is time. Only the metrics and the log see its answers."""
    _check_name_or_stop(name, stop)
    _say(promotion.start_shadow(repository, name) if name else promotion.stop_trial(repository, "shadow"))


def _check_name_or_stop(name: str | None, stop: bool) -> None:
    if bool(name) == stop:
        raise click.UsageError("Give a release's NAME, or --stop.")


def _say(deployment: Deployment) -> None:
    click.echo("\n".join(describe_roles(deployment)))


def describe_roles(served: Served) -> list[str]:
    share = {"canary": f" for {served.canary_share:.0%} of studies"}
    return [f"{role}: {name}{share.get(role, '')}" for role, name in served.roles.items()]
