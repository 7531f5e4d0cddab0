"""Showing who changed what is served, and when."""

import click

from lungate.releases import deployment_log
from lungate.releases.deployment import Served
from lungate.releases.deployment_log import Change
from lungate.releases.repository import Repository
from lungate.terminal import printable
from lungate_export.commands.release.deploying import describe_roles
from lungate_export.commands.release.options import site_option


@click.command("log")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@site_option
def log_(as_json: bool, repository: Repository) -> None:
    """Show every promotion, rollback, trial and prune, with who made it and when. The latest comes last."""
    now, changes = repository.deployment().served, deployment_log.changes(repository)
    if as_json:
        for change in changes:
            click.echo(change.model_dump_json())
        return
    known = None
    for change in changes:
        if change.before != known:
            click.echo(_unlogged(change.before))
        click.echo(printable(_logged(change)))
        known = change.after
    # A change may have been made between the two readings.
    if now != known and now == repository.deployment().served:
        click.echo(_unlogged(now))


def _logged(change: Change) -> str:
    when_and_who = f"{change.time:%Y-%m-%d %H:%M:%S %Z}  {change.user}@{change.host}"
    forced = f"  by force, although {'; and '.join(change.overrode)}" if change.overrode else ""
    served = ", ".join(describe_roles(change.after))
    return f"{when_and_who}  {change.action} {', '.join(change.releases)}  ({served}){forced}"


def _unlogged(served: Served | None) -> str:
    roles = ", ".join(describe_roles(served)) if served else "nothing is served"
    return f"A change that was not logged, made by hand or by an earlier Lungate  ({roles})"
