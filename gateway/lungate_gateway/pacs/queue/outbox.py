"""The objects and messages that wait for their destinations. They are kept, so that every try sends the same bytes."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lungate_gateway.database import Database, insert
from lungate_gateway.pacs.destinations import Destination, Kind
from lungate_gateway.pacs.queue.retries import NEXT_TRY, Retries
from lungate_gateway.pacs.queue.schema import IS_UNSENT, DeliveryState

_SLOWER_IF_REFUSED = 60  # times, since only a change of the destination's settings can help
# A receiver may know a result by its accession number alone, so messages about one number keep their order.
_IS_OVERTAKING = """
    kind IN ('message', 'retraction') AND EXISTS (
        SELECT 1 FROM results AS others CROSS JOIN deliveries AS ahead INDEXED BY deliveries_by_result
            ON ahead.result_id = others.id
        WHERE others.accession = results.accession AND others.id < results.id
            AND ahead.destination = deliveries.destination AND ahead.state = 'waiting')"""


@dataclass(frozen=True)
class Outgoing:
    destination: str
    kind: Kind
    data: bytes


@dataclass(frozen=True)
class Delivery:
    destination: str
    kind: Kind
    state: DeliveryState


@dataclass(frozen=True)
class Batch:
    """What one destination still lacks of one result."""

    study_id: int
    ids: dict[Kind, int]
    files: dict[Kind, bytes]


@dataclass(frozen=True)
class Failure:
    cause: str
    is_refusal: bool = False  # of the object's whole class


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def next(self, destination: Destination) -> Batch | None:
        """Objects that were refused get a turn only when nothing else waits."""
        values = {"destination": destination.name, "now": time.time()}
        is_due = "destination = :destination AND state = :state AND due <= :now"
        with self._database.transaction() as db:
            for state in (DeliveryState.WAITING, DeliveryState.REFUSED):
                first = db.execute(
                    f"""SELECT result_id, study_id FROM deliveries CROSS JOIN results ON results.id = result_id
                    WHERE {is_due} AND NOT ({_IS_OVERTAKING}) ORDER BY due, deliveries.id LIMIT 1""",
                    values | {"state": state},
                ).fetchone()
                if first:
                    rows = db.execute(
                        f"""SELECT id, kind, data FROM deliveries INDEXED BY deliveries_by_result
                        JOIN outgoing ON delivery_id = id WHERE result_id = :result AND {is_due} ORDER BY id""",
                        values | {"state": state, "result": first["result_id"]},
                    ).fetchall()
                    ids = {Kind(row["kind"]): row["id"] for row in rows}
                    return Batch(first["study_id"], ids, {Kind(row["kind"]): row["data"] for row in rows})
        return None

    def record(self, batch: Batch, failures: Mapping[Kind, Failure], retries: Retries) -> None:
        """What has not failed is delivered."""
        with self._database.transaction() as db:
            for kind, delivery_id in batch.ids.items():
                if kind in failures:
                    _postpone(db, delivery_id, failures[kind], retries)
                else:
                    end(db, delivery_id, DeliveryState.DELIVERED)
        self._database.erase_journal()

    def redirect(self, destinations: Sequence[Destination]) -> None:
        """What waits for a destination that is no longer named goes to the first that takes it and lacks it."""
        names = {destination.name for destination in destinations}
        with self._database.transaction() as db:
            for row in db.execute(f"SELECT * FROM deliveries WHERE {IS_UNSENT}").fetchall():
                if row["destination"] in names:
                    continue
                served = {each.destination for each in deliveries_of(db, row["result_id"]) if each.kind == row["kind"]}
                lacking = [each.name for each in destinations if row["kind"] in each.kinds and each.name not in served]
                if lacking:
                    db.execute("UPDATE deliveries SET destination = ?, due = 0 WHERE id = ?", [lacking[0], row["id"]])
                elif row["state"] == DeliveryState.REFUSED:
                    end(db, row["id"], DeliveryState.DROPPED, row["error"])
                elif destinations:  # nothing would try it, so an operator must decide
                    error = "it is no longer named as a destination"
                    db.execute("UPDATE deliveries SET state = 'failed', error = ? WHERE id = ?", [error, row["id"]])
        self._database.erase_journal()


def not_stored(destination: str, causes: Mapping[Kind, str]) -> str:
    objects = " or ".join(f"the {kind}" for kind in causes)
    return f"{destination or 'the destination'} did not store {objects} ({'; '.join(dict.fromkeys(causes.values()))})"


def add(db: sqlite3.Connection, result_id: int, outgoing: Sequence[Outgoing]) -> None:
    now = time.time()
    for each in outgoing:
        row = {"result_id": result_id, "destination": each.destination, "kind": each.kind, "queued": now, "since": now}
        db.execute("INSERT INTO outgoing VALUES (?, ?)", [insert(db, "deliveries", row), each.data])


def deliveries_of(db: sqlite3.Connection, result_id: int) -> tuple[Delivery, ...]:
    rows = db.execute("SELECT destination, kind, state FROM deliveries WHERE result_id = ? ORDER BY id", [result_id])
    return tuple(Delivery(destination, Kind(kind), DeliveryState(state)) for destination, kind, state in rows)


def drop_outdated(db: sqlite3.Connection, result_id: int) -> None:
    """A result that has been replaced must not arrive after its successor. What it took back is still owed."""
    query = f"""SELECT id FROM deliveries INDEXED BY deliveries_by_result
        WHERE result_id = ? AND {IS_UNSENT} AND kind NOT IN ('rejection', 'retraction')"""
    for row in db.execute(query, [result_id]).fetchall():
        end(db, row["id"], DeliveryState.DROPPED, "a later result took its place")


def end(db: sqlite3.Connection, delivery_id: int, state: DeliveryState, error: str = "") -> None:
    db.execute("DELETE FROM outgoing WHERE delivery_id = ?", [delivery_id])
    statement = "UPDATE deliveries SET state = ?, error = ?, ended = ? WHERE id = ?"
    db.execute(statement, [state, error, time.time(), delivery_id])


def _postpone(db: sqlite3.Connection, delivery_id: int, failure: Failure, retries: Retries) -> None:
    """In the end a refused object is dropped, and any other is kept for an operator."""
    query = f"SELECT since FROM deliveries WHERE id = ? AND {IS_UNSENT}"
    if not (row := db.execute(query, [delivery_id]).fetchone()):
        return  # it was dropped while it was being sent
    if failure.is_refusal:
        retries = replace(retries, longest_seconds=_SLOWER_IF_REFUSED * retries.longest_seconds)
    values = retries.values(failure.cause)
    is_over = row["since"] <= values["give_up_before"]
    if failure.is_refusal and is_over:
        end(db, delivery_id, DeliveryState.DROPPED, failure.cause)
        return
    state = DeliveryState.REFUSED if failure.is_refusal else DeliveryState.WAITING
    if is_over:
        state = DeliveryState.FAILED
    statement = f"UPDATE deliveries SET {NEXT_TRY}, state = :state WHERE id = :id"
    db.execute(statement, values | {"id": delivery_id, "state": state})
