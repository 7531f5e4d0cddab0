"""Retrying or deleting what has failed, and forgetting what is old."""

import sqlite3
import time
from collections.abc import Sequence

from lungate.errors import LungateError
from lungate_gateway.database import Database
from lungate_gateway.pacs.queue import outbox
from lungate_gateway.pacs.queue.schema import IS_UNSENT, DeliveryState

_EXPIRED_AT_ONCE = 50  # the journal must have room for their pages, and the bridge waits meanwhile
_DELIVERIES = "deliveries INDEXED BY deliveries_by_result JOIN results ON results.id = result_id"
_FAILED_DELIVERIES = f"SELECT deliveries.id FROM {_DELIVERIES} WHERE study_id = :id AND state = 'failed'"


def retry(queue: Database, study_ids: Sequence[int]) -> int:
    """These failed studies, or with none named, all that failed."""
    afresh = "tries = 0, due = 0, since = :now"
    with queue.transaction() as db:
        chosen = [{"id": study_id, "now": time.time()} for study_id in _failed(db, study_ids)]
        db.executemany(f"UPDATE studies SET state = 'received', {afresh} WHERE id = :id AND state = 'failed'", chosen)
        db.executemany(f"UPDATE deliveries SET state = 'waiting', {afresh} WHERE id IN ({_FAILED_DELIVERIES})", chosen)
    return len(chosen)


def purge(queue: Database, study_ids: Sequence[int]) -> int:
    """Delete the failed films and objects of these studies, or with none named, of all. The records stay."""
    with queue.transaction() as db:
        chosen = _failed(db, study_ids)
    for study_id in chosen:
        while _purge_one(queue, study_id):  # one at a time, which is what the journal has room for
            pass
        queue.erase_journal()
    return len(chosen)


def expire(queue: Database, before: float) -> int:
    """Forget some of the finished studies that have had no film since that time. Gives their number."""
    with queue.transaction() as db:
        return db.execute(
            f"""DELETE FROM studies WHERE id IN (
                SELECT id FROM studies INDEXED BY studies_by_arrival WHERE last_arrival < ? AND state = 'done'
                AND NOT EXISTS (SELECT 1 FROM {_DELIVERIES} WHERE study_id = studies.id AND deliveries.{IS_UNSENT})
                LIMIT {_EXPIRED_AT_ONCE})""",
            [before],
        ).rowcount


def _failed(db: sqlite3.Connection, study_ids: Sequence[int]) -> list[int]:
    query = """SELECT id FROM studies WHERE state = 'failed'
        UNION SELECT study_id FROM deliveries CROSS JOIN results ON results.id = result_id WHERE state = 'failed'"""
    failed = {row["id"] for row in db.execute(query)}
    if others := set(study_ids) - failed:
        listed = ", ".join(map(str, sorted(others)))
        raise LungateError(f"only failed studies can be changed, and these have not failed: {listed}")
    return sorted(set(study_ids) or failed)


def _purge_one(queue: Database, study_id: int) -> bool:
    """False once nothing of the study that has failed is left."""
    study = {"id": study_id}
    with queue.transaction() as db:
        if delivery := db.execute(_FAILED_DELIVERIES, study).fetchone():
            outbox.end(db, delivery["id"], DeliveryState.DROPPED, "it was purged")
            return True
        if not db.execute("SELECT 1 FROM studies WHERE id = :id AND state = 'failed'", study).fetchone():
            return False
        if film := db.execute("SELECT id FROM films JOIN files ON film_id = id WHERE study_id = :id", study).fetchone():
            db.execute("DELETE FROM files WHERE film_id = ?", [film["id"]])
            db.execute("DELETE FROM films WHERE id = ? AND state = 'received'", [film["id"]])
            db.execute("UPDATE films SET state = 'done' WHERE id = ? AND state = 'resent'", [film["id"]])
            return True
        db.execute("UPDATE studies SET state = 'done', tries = 0, error = '' WHERE id = :id", study)
        db.execute(
            "DELETE FROM studies WHERE id = :id AND NOT EXISTS (SELECT 1 FROM films WHERE study_id = :id)", study
        )
        return False
