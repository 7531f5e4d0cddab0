"""`lungate pacs`."""

import json
from datetime import datetime

import click

from lungate_gateway.observability.logs import use_json_logs
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.queue import Queue
from lungate_gateway.settings import settings_command


@settings_command(BridgeSettings, "LUNGATE_PACS_")
def command(settings: BridgeSettings) -> None:
    """Take films from a PACS over DICOM, screen them through a gateway, and send the results into the same study."""
    from lungate_gateway.pacs.bridge import run

    use_json_logs()
    run(settings)


@command.command("list")
@click.option("--all", "everything", is_flag=True, help="Finished films too, with their results.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.pass_obj
def list_(settings: BridgeSettings, everything: bool, as_json: bool) -> None:
    """Show the films that are waiting or have failed."""
    limits: dict[str, None] = {}
    for row in Queue(settings.state, create=False).rows(everything=everything):
        result = row["result"] or {}
        limits |= dict.fromkeys(result.get("limits", ()))
        note = row["error"] or result.get("decision") or result.get("reason", "")
        received = f"{datetime.fromtimestamp(row['received']):%F %T}"
        line = f"{row['id']:6}  {row['state']:8}  {received}  {row['instance_uid']!r}  {note}"
        click.echo(json.dumps(row) if as_json else line)
    if limits and not as_json:
        click.echo("\n".join(["", *limits]))


@command.command()
@click.argument("films", metavar="[ID]...", nargs=-1, type=int)
@click.pass_obj
def retry(settings: BridgeSettings, films: tuple[int, ...]) -> None:
    """Try failed films again: these, or else all."""
    click.echo(f"{Queue(settings.state, create=False).retry(films)} will be tried again")


@command.command()
@click.argument("films", metavar="[ID]...", nargs=-1, type=int)
@click.option("--all", "everything", is_flag=True, help="Every failed film.")
@click.pass_obj
def purge(settings: BridgeSettings, films: tuple[int, ...], everything: bool) -> None:
    """Delete failed films for good. One that is sent again is then screened as new."""
    if bool(films) == everything:
        raise click.UsageError("Give the films' IDs, or --all.")
    click.echo(f"{Queue(settings.state, create=False).purge(films)} deleted")
