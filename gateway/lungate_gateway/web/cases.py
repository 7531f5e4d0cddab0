"""The stored cases. Every look-up names an owner, so no account can reach another's."""

import json
import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lungate.results.change import Change, Direction, NotCompared
from lungate.results.film import PictureKind
from lungate.v1 import screening_pb2 as pb
from lungate.wire import result_from_wire, result_to_wire
from lungate_gateway.database import Database, insert
from lungate_gateway.web.accounts import Account
from lungate_gateway.web.case import Case, Comparison, Details, MailState, fold

# SQLite moves the first 4 KB of a row from page to page, and leaves copies behind that even `secure_delete` misses.
# The rest of a row stays in overflow pages, which are wiped when it is deleted. So all that tells of a patient comes
# after this padding, and none of it is in an index.
_PADDING = "padding BLOB NOT NULL DEFAULT (zeroblob(4096))"
_OF_A_CASE = "INTEGER NOT NULL REFERENCES cases ON DELETE CASCADE"
_MIGRATIONS = [
    [
        """CREATE TABLE cases (
            id INTEGER PRIMARY KEY, owner TEXT NOT NULL, code TEXT NOT NULL, created REAL NOT NULL,
            mail TEXT NOT NULL, compared INTEGER NOT NULL, UNIQUE (owner, code))""",
        "CREATE INDEX cases_by_owner ON cases (owner, created)",
        "CREATE INDEX cases_by_time ON cases (created)",
        f"""CREATE TABLE contents (
            id {_OF_A_CASE} PRIMARY KEY, {_PADDING}, folded_reference TEXT NOT NULL, study TEXT NOT NULL,
            taken TEXT NOT NULL, dated INTEGER NOT NULL, details TEXT NOT NULL, result BLOB NOT NULL)""",
        f"""CREATE TABLE pictures (
            id {_OF_A_CASE}, kind TEXT NOT NULL, {_PADDING}, jpeg BLOB NOT NULL, PRIMARY KEY (id, kind))""",
        f"""CREATE TABLE comparisons (
            id {_OF_A_CASE} PRIMARY KEY, previous {_OF_A_CASE}, {_PADDING}, change TEXT NOT NULL)""",
        "CREATE INDEX comparisons_by_previous ON comparisons (previous)",
    ]
]
_OWN = "owner = :owner AND created > :oldest"  # an expired case is out of reach even before it has been deleted
_DELETED_AT_ONCE = 8  # so that the journal stays small, and nobody waits long for the lock
_CASE_BYTES = 2**20  # more than a case takes with its pictures


class Cases:
    def __init__(self, folder: Path, keep: timedelta) -> None:
        self._database = Database(folder / "cases.sqlite", _MIGRATIONS, create=True)
        self._keep = keep

    def recover(self) -> None:
        """For when the page starts."""
        with self._database.transaction() as db:
            db.execute("UPDATE cases SET mail = ? WHERE mail = ?", [MailState.FAILED, MailState.SENDING])
        self._database.reserve_journal(_DELETED_AT_ONCE * _CASE_BYTES)  # so that deleting works on a full disk

    def add(self, owner: Account, case: Case, pictures: Mapping[PictureKind, bytes]) -> bool:
        """`pictures` are JPEG files. False, with nothing changed, if the owner has a case with this code already."""
        row = {
            "owner": owner.id,
            "code": case.code,
            "created": case.created.timestamp(),
            "mail": case.mail,
            "compared": case.comparison is not None,
        }
        contents = {
            "folded_reference": fold(case.details.reference),
            "study": case.study,
            "taken": case.taken.isoformat(),
            "dated": case.dated,
            "details": json.dumps(asdict(case.details)),
            "result": result_to_wire(replace(case.result, pictures={})).SerializeToString(),
        }
        with self._database.transaction() as db:
            if db.execute("SELECT 1 FROM cases WHERE owner = :owner AND code = :code", row).fetchone():
                return False
            id = insert(db, "cases", row)
            insert(db, "contents", {"id": id, **contents})
            for kind, jpeg in pictures.items():
                insert(db, "pictures", {"id": id, "kind": kind, "jpeg": jpeg})
            if case.comparison and (previous := self._id(db, owner, case.comparison.previous_code)):
                change = json.dumps(asdict(case.comparison.change))
                insert(db, "comparisons", {"id": id, "previous": previous, "change": change})
        return True

    def get(self, owner: Account, code: str) -> Case | None:
        with self._database.transaction() as db:
            id = self._id(db, owner, code)
            return self._read(db, id) if id else None

    def picture(self, owner: Account, code: str, kind: str) -> bytes | None:
        with self._database.transaction() as db:
            query = "SELECT jpeg FROM pictures WHERE id = ? AND kind = ?"
            row = db.execute(query, [self._id(db, owner, code), kind]).fetchone()
        return row["jpeg"] if row else None

    def recent(self, owner: Account, count: int, *, skip: int = 0, words: str = "") -> list[Case]:
        """The newest first. With `words`, only those whose reference or code holds them."""
        query = f"""SELECT id FROM cases JOIN contents USING (id)
            WHERE {_OWN} AND (instr(folded_reference, :folded) OR instr(code, :code))
            ORDER BY created DESC, id DESC LIMIT :count OFFSET :skip"""
        # A few characters are part of too many codes.
        code = words.upper() if len(words) >= 4 else None
        values = self._own(owner, code=code, folded=fold(words), count=count, skip=skip)
        with self._database.transaction() as db:
            return [self._read(db, row["id"]) for row in db.execute(query, values).fetchall()]

    def previous(self, owner: Account, reference: str, study: str, taken: datetime) -> Case | None:
        """The same patient's last other study before this one, in whatever order they were uploaded."""
        query = f"""SELECT id FROM cases JOIN contents USING (id)
            WHERE {_OWN} AND folded_reference = :folded AND study != :study AND taken <= :taken
            ORDER BY taken DESC, id DESC LIMIT 1"""
        values = self._own(owner, folded=fold(reference), study=study, taken=taken.isoformat())
        with self._database.transaction() as db:
            row = db.execute(query, values).fetchone()
            return self._read(db, row["id"]) if row else None

    def move_mail(self, owner: Account, code: str, before: MailState, after: MailState) -> bool:
        """False if the case's e-mail was not in the state `before`."""
        with self._database.transaction() as db:
            values = after, self._id(db, owner, code), before
            return bool(db.execute("UPDATE cases SET mail = ? WHERE id = ? AND mail = ?", values).rowcount)

    def delete(self, owner: Account, code: str) -> bool:
        return bool(self._delete("owner = ? AND code = ?", [owner.id, code]))

    def delete_all(self, owner: Account) -> int:
        return self._delete("owner = ?", [owner.id])

    def delete_expired(self) -> int:
        return self._delete("created <= ?", [self._oldest()])

    def _delete(self, condition: str, values: Sequence[object]) -> int:
        statement = f"DELETE FROM cases WHERE id IN (SELECT id FROM cases WHERE {condition} LIMIT {_DELETED_AT_ONCE})"
        total = 0
        while True:
            with self._database.transaction() as db:
                deleted = db.execute(statement, values).rowcount
            if not deleted:
                return total
            total += deleted
            self._database.erase_journal()

    def _oldest(self) -> float:
        return time.time() - self._keep.total_seconds()

    def _own(self, owner: Account, **values: object) -> dict[str, object]:
        """The values of a query that has `_OWN` among its conditions."""
        return {"owner": owner.id, "oldest": self._oldest(), **values}

    def _id(self, db: sqlite3.Connection, owner: Account, code: str) -> int | None:
        row = db.execute(f"SELECT id FROM cases WHERE {_OWN} AND code = :code", self._own(owner, code=code)).fetchone()
        return row["id"] if row else None

    def _read(self, db: sqlite3.Connection, id: int) -> Case:
        row = db.execute("SELECT * FROM cases JOIN contents USING (id) WHERE id = ?", [id]).fetchone()
        details, comparison = json.loads(row["details"]), self._comparison(db, id)
        return Case(
            code=row["code"],
            created=datetime.fromtimestamp(row["created"], UTC),
            details=Details(**details | {"contradictions": tuple(details["contradictions"])}),
            study=row["study"],
            taken=datetime.fromisoformat(row["taken"]),
            dated=bool(row["dated"]),
            result=result_from_wire(pb.ScreenResponse.FromString(row["result"])),
            mail=MailState(row["mail"]),
            comparison=comparison,
            previous_deleted=bool(row["compared"]) and comparison is None,
        )

    def _comparison(self, db: sqlite3.Connection, id: int) -> Comparison | None:
        query = """SELECT code, taken, change FROM comparisons
            JOIN cases ON cases.id = previous JOIN contents ON contents.id = previous
            WHERE comparisons.id = ? AND created > ?"""
        if not (row := db.execute(query, [id, self._oldest()]).fetchone()):
            return None
        change = json.loads(row["change"])
        change["direction"] = change["direction"] and Direction(change["direction"])
        change["reason_code"] = change["reason_code"] and NotCompared(change["reason_code"])
        return Comparison(row["code"], datetime.fromisoformat(row["taken"]), Change(**change))
