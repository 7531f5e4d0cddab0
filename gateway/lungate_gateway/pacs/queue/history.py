"""What an operator sees of the queue: each study's way from arrival to delivery, and how much is waiting."""

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from lungate_gateway.database import Database
from lungate_gateway.pacs.destinations import Kind
from lungate_gateway.pacs.queue.outbox import not_stored
from lungate_gateway.pacs.queue.studies import answer_from

_PAGE = 200  # studies that are read at once. The bridge cannot write meanwhile.
_STUDIES_DELIVERING = "SELECT study_id FROM deliveries CROSS JOIN results ON results.id = result_id WHERE state IN"


class History:
    """Its studies are as `lungate pacs list --json` prints them."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def unfinished(self) -> Iterator[dict[str, Any]]:
        query = f"""SELECT id FROM studies WHERE state IN ('received', 'failed')
            UNION {_STUDIES_DELIVERING} ('waiting', 'failed')"""
        return self._studies(query, {})

    def everything(self) -> Iterator[dict[str, Any]]:
        return self._studies("SELECT id FROM studies", {})

    def find(self, *, uid: str | None, accession: str | None, patient_id: str | None) -> Iterator[dict[str, Any]]:
        """`uid` is a study's, a film's or a report's. The others are keyed hashes."""
        query = """SELECT id FROM studies WHERE study_uid = :uid OR patient_id = :patient_id
            UNION SELECT study_id FROM films WHERE instance_uid = :uid OR accession = :accession
            UNION SELECT study_id FROM results WHERE uid = :uid"""
        return self._studies(query, {"uid": uid, "accession": accession, "patient_id": patient_id})

    def counts(self) -> dict[str, int]:
        """Films that wait to be screened, results that wait to be sent, and either that have failed."""
        # A withdrawal waits with no film, and counts as one.
        films = """SELECT count(*) FROM studies LEFT JOIN films ON study_id = studies.id
            AND films.state IN ('received', 'resent') WHERE studies.state = ?"""
        results = "SELECT count(DISTINCT result_id) FROM deliveries WHERE state = ?"
        with self._database.transaction() as db:

            def count(query: str, state: str) -> int:
                return db.execute(query, [state]).fetchone()[0]

            return {
                "received": count(films, "received"),
                "screened": count(results, "waiting"),
                "failed": count(films, "failed") + count(results, "failed"),
            }

    def oldest_seconds(self) -> float:
        """For how long the oldest film or result has been tried."""
        query = """SELECT min(since) FROM (
            SELECT since FROM studies WHERE state = 'received'
            UNION ALL SELECT since FROM deliveries WHERE state = 'waiting')"""
        with self._database.transaction() as db:
            (since,) = db.execute(query).fetchone()
        return 0 if since is None else time.time() - since

    def _studies(self, query: str, values: dict[str, Any]) -> Iterator[dict[str, Any]]:
        with self._database.transaction() as db:
            ids = sorted(row[0] for row in db.execute(query, values))
        for start in range(0, len(ids), _PAGE):
            page = json.dumps(ids[start : start + _PAGE])
            with self._database.transaction() as db:
                rows = db.execute("SELECT * FROM studies WHERE id IN (SELECT value FROM json_each(?))", [page])
                studies = [_study(db, row) for row in rows.fetchall()]
            yield from studies


def _study(db: sqlite3.Connection, study: sqlite3.Row) -> dict[str, Any]:
    query = "SELECT id, received, caller, instance_uid, state, note FROM films WHERE study_id = ? ORDER BY id"
    films = {row["id"]: _without(row, "id") for row in db.execute(query, [study["id"]])}
    rows = db.execute("SELECT * FROM results WHERE study_id = ? ORDER BY id", [study["id"]]).fetchall()
    results = [_result(db, row, films[row["film_id"]]["instance_uid"]) for row in rows]
    deliveries = [delivery for result in results for delivery in result["deliveries"]]
    unfinished = [each for each in (study, *deliveries) if each["state"] in ("received", "waiting", "failed")]
    latest = results[-1] if results else next(iter(films.values()), {})
    return {
        "id": study["id"],
        "state": _state({each["state"] for each in unfinished}),
        "received": study["received"],
        "tries": max((each["tries"] for each in unfinished), default=0),
        "instance_uid": latest.get("instance_uid", ""),
        "study_uid": study["study_uid"],
        "error": "; ".join(_errors(study, deliveries)),
        "result": latest.get("result"),
        "films": list(films.values()),
        "results": results,
    }


def _errors(study: sqlite3.Row, deliveries: Iterable[dict[str, Any]]) -> Iterator[str]:
    if study["error"]:
        yield study["error"]
    causes: dict[str, dict[Kind, str]] = defaultdict(dict)
    for delivery in deliveries:
        if delivery["error"] and delivery["state"] in ("waiting", "failed"):
            causes[delivery["destination"]][delivery["kind"]] = delivery["error"]
    yield from map(not_stored, causes, causes.values(), strict=True)


def _state(unfinished: Iterable[str]) -> str:
    if "failed" in unfinished:
        return "failed"
    if "received" in unfinished:
        return "received"
    return "screened" if unfinished else "done"


def _result(db: sqlite3.Connection, row: sqlite3.Row, instance_uid: str) -> dict[str, Any]:
    query = (
        "SELECT destination, kind, state, queued, ended, tries, error FROM deliveries WHERE result_id = ? ORDER BY id"
    )
    found = {
        "made": row["made"],
        "report_uid": row["uid"],
        "instance_uid": instance_uid,
        "withdrawal": row["result"] is None and row["uid"] is not None,
        "replaces": [uid for _, uid in json.loads(row["predecessors"])],
        "result": json.loads(row["result"] or "null"),
        "deliveries": [dict(delivery) for delivery in db.execute(query, [row["id"]])],
    }
    answer = answer_from(row["answer"])
    of_the_study = answer.as_json() if answer else {}
    return found | {key: of_the_study.get(key) for key in ("summary", "choice", "change", "request_id")}


def _without(row: sqlite3.Row, column: str) -> dict[str, Any]:
    return {name: value for name, value in dict(row).items() if name != column}
