"""`lungate pacs`."""

import heapq
import json
import os
from collections.abc import Iterable

import click

from lungate.plurals import counted
from lungate_gateway.observability.logs import use_json_logs
from lungate_gateway.pacs import listing
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.drops import DropLog, DropReason
from lungate_gateway.pacs.outcomes.command import command as outcomes
from lungate_gateway.pacs.queue import upkeep
from lungate_gateway.pacs.queue.history import History
from lungate_gateway.pacs.queue.schema import existing_key, open_queue
from lungate_gateway.settings import settings_command


@settings_command(BridgeSettings, "LUNGATE_PACS_")
def command(settings: BridgeSettings) -> None:
    """Take studies from a PACS over DICOM, screen them through a gateway, and send each one's result back."""
    from lungate_gateway.pacs.bridge import run

    use_json_logs()
    run(settings)
    # Python would wait for pynetdicom's threads, and so for any hung peer. The queue is safe at every moment.
    os._exit(0)


command.add_command(outcomes)


@command.command("list")
@click.argument("wanted", metavar="[ACCESSION_OR_UID]", default="")
@click.option("--patient", metavar="ID", default="", help="Find the studies of this Patient ID.")
@click.option("--all", "everything", is_flag=True, help="Finished studies too, and what was dropped.")
@click.option("--dropped", is_flag=True, help="Only dropped objects and rejected associations, with their reasons.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.pass_obj
def list_(settings: BridgeSettings, wanted: str, patient: str, everything: bool, dropped: bool, as_json: bool) -> None:
    """Show the studies that are waiting or have failed, or one study's way from arrival to delivery."""
    queue = open_queue(settings.state, create=False)
    history, is_search = History(queue), bool(wanted or patient)
    studies: Iterable[listing.Row]
    if is_search:
        key = existing_key(queue, settings.key_path)
        clues = {
            "uid": wanted.strip() or None,
            "accession": key.accession(wanted) if key else None,
            "patient_id": key.patient_id(patient) if key else None,
        }
        studies, drops = list(history.find(**clues)), DropLog.read(settings.state, **clues)
        if studies and not dropped:  # our own results come back as a rule, which tells nothing
            drops = [drop for drop in drops if drop["reason_code"] != DropReason.OWN_RESULT]
        if not (studies or drops):
            raise click.ClickException("nothing by that name has reached the bridge, or its records have expired")
    else:
        studies = history.everything() if everything else history.unfinished()
        drops = DropLog.read(settings.state) if everything or dropped else []

    limits: dict[str, None] = {}
    for row in heapq.merge(() if dropped else studies, map(listing.as_study, drops), key=lambda row: row["received"]):
        if as_json:
            click.echo(json.dumps(row))
        else:
            click.echo("\n".join(listing.timeline(row)) if is_search and row["id"] else listing.line(row))
            limits |= dict.fromkeys((row["result"] or {}).get("limits", ()))
    if limits:
        click.echo("\n".join(["", *limits]))


@command.command()
@click.argument("study_ids", metavar="[ID]...", nargs=-1, type=int)
@click.pass_obj
def retry(settings: BridgeSettings, study_ids: tuple[int, ...]) -> None:
    """Try failed studies again: these, or else all."""
    retried = upkeep.retry(open_queue(settings.state, create=False), study_ids)
    click.echo(f"{counted(retried, 'study', 'studies')} will be tried again")


@command.command()
@click.argument("study_ids", metavar="[ID]...", nargs=-1, type=int)
@click.option("--all", "everything", is_flag=True, help="Every failed study.")
@click.pass_obj
def purge(settings: BridgeSettings, study_ids: tuple[int, ...], everything: bool) -> None:
    """Delete the films and results of failed studies for good. One that is sent again is then screened as new."""
    if bool(study_ids) == everything:
        raise click.UsageError("Give the studies' IDs, or --all.")
    deleted = upkeep.purge(open_queue(settings.state, create=False), study_ids)
    click.echo(f"{counted(deleted, 'study', 'studies')} deleted")
