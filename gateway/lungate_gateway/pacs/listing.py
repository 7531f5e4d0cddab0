"""Studies and dropped objects as `lungate pacs list` prints them.

What a sender chose is quoted, so that it cannot reach the terminal as control characters.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from lungate.plurals import counted

Row = dict[str, Any]


def as_study(drop: Row) -> Row:
    """A dropped object with the keys that every row has."""
    return {"id": None, "state": "dropped", "tries": 0, "error": "", "result": None} | drop


def line(row: Row) -> str:
    note = row["error"] or _summary(row)
    return f"{row['id'] or '':6}  {row['state']:8}  {_time(row['received'])}  {row['instance_uid']!r}  {note}"


def timeline(study: Row) -> list[str]:
    """A line for the study, and then one for each thing that happened to it."""
    events = [(film["received"], _arrival(film)) for film in study["films"]]
    for result in study["results"]:
        events += _events(result)
    events.sort(key=lambda event: event[0])
    heading = f"{study['id']:6}  {study['state']:8}  study {study['study_uid']!r}"
    if study["error"] and any(film["state"] in ("received", "resent") for film in study["films"]):
        heading += f"  {study['error']}"
    return [heading, *(f"{'':8}{_time(time)}  {words}" for time, words in events)]


def _summary(row: Row) -> str:
    if row["state"] == "dropped":
        sender = f" from {row['caller']!r} at {row['address']}" if row["address"] else ""
        return row["reason_code"] + sender
    if row["results"]:
        return _words(row["results"][-1])
    return ", ".join(dict.fromkeys(film["note"] for film in row["films"] if film["note"]))


def _words(result: Row) -> str:
    if result["withdrawal"]:
        return "Withdrawn."
    stored = result["result"] or {}  # an earlier format's may have no summary
    return result["summary"] or stored.get("summary") or stored.get("decision") or stored.get("reason", "")


def _arrival(film: Row) -> str:
    sender = f" from {film['caller']!r}" if film["caller"] else ""
    fate = {"done": film["note"], "received": "waiting"}.get(film["state"], film["state"])
    return f"film {film['instance_uid']!r} arrived{sender}: {fate or 'screened'}"


def _events(result: Row) -> Iterator[tuple[float, str]]:
    facts = [f"film {result['instance_uid']!r}"]
    if result["result"] and "release" in result["result"]:
        facts.append(f"release {result['result']['release']}")
    if result["request_id"]:
        facts.append(f"request {result['request_id']}")
    facts += [f"replaces report {uid}" for uid in result["replaces"]]
    yield result["made"], f"{_words(result)} ({', '.join(facts)})"
    for delivery in result["deliveries"]:
        words = f"{delivery['kind']} for {delivery['destination'] or 'the destination'}: {delivery['state']}"
        if delivery["tries"]:
            words += f", after {counted(delivery['tries'], 'failed try', 'failed tries')}"
        yield delivery["ended"] or delivery["queued"], f"{words}: {delivery['error']}" if delivery["error"] else words


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%F %T}"
