"""`lungate pacs`."""

import json
import os
from datetime import datetime
from typing import Any

import click

from lungate_gateway.observability.logs import use_json_logs
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.drops import DropLog
from lungate_gateway.pacs.queue import Queue
from lungate_gateway.settings import settings_command


@settings_command(BridgeSettings, "LUNGATE_PACS_")
def command(settings: BridgeSettings) -> None:
    """Take films from a PACS over DICOM, screen them through a gateway, and send the results into the same study."""
    from lungate_gateway.pacs.bridge import run

    use_json_logs()
    run(settings)
    # Python would wait for pynetdicom's threads, and so for any hung peer. The queue is safe at every moment.
    os._exit(0)


@command.command("list")
@click.option("--all", "everything", is_flag=True, help="Finished films too, with their results, and what was dropped.")
@click.option("--dropped", is_flag=True, help="Only dropped objects and rejected associations, with their reasons.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.pass_obj
def list_(settings: BridgeSettings, everything: bool, dropped: bool, as_json: bool) -> None:
    """Show the films that are waiting or have failed."""
    queue = Queue(settings.state, create=False)
    rows = [] if dropped else queue.rows(everything=everything)
    if everything or dropped:
        as_a_film = {"id": None, "state": "dropped", "tries": 0, "error": "", "result": None}
        rows += [as_a_film | drop for drop in DropLog.read(settings.state)]
        rows.sort(key=lambda row: row["received"])
    for row in rows:
        click.echo(json.dumps(row) if as_json else _line(row))
    limits = dict.fromkeys(limit for row in rows if row["result"] for limit in row["result"].get("limits", ()))
    if limits and not as_json:
        click.echo("\n".join(["", *limits]))


def _line(row: dict[str, Any]) -> str:
    """What a sender chose is quoted, so that it cannot reach the terminal as control characters."""
    result = row["result"] or {}
    note = row["error"] or result.get("decision") or result.get("reason", "")
    if row["state"] == "dropped":
        note = row["reason_code"]
        if row["address"]:
            note += f" from {row['caller']!r} at {row['address']}"
    received = f"{datetime.fromtimestamp(row['received']):%F %T}"
    return f"{row['id'] or '':6}  {row['state']:8}  {received}  {row['instance_uid']!r}  {note}"


@command.command()
@click.argument("film_ids", metavar="[ID]...", nargs=-1, type=int)
@click.pass_obj
def retry(settings: BridgeSettings, film_ids: tuple[int, ...]) -> None:
    """Try failed films again: these, or else all."""
    click.echo(f"{Queue(settings.state, create=False).retry(film_ids)} will be tried again")


@command.command()
@click.argument("film_ids", metavar="[ID]...", nargs=-1, type=int)
@click.option("--all", "everything", is_flag=True, help="Every failed film.")
@click.pass_obj
def purge(settings: BridgeSettings, film_ids: tuple[int, ...], everything: bool) -> None:
    """Delete failed films for good. One that is sent again is then screened as new."""
    if bool(film_ids) == everything:
        raise click.UsageError("Give the films' IDs, or --all.")
    click.echo(f"{Queue(settings.state, create=False).purge(film_ids)} deleted")
