"""The record of what the bridge did not screen: objects that it dropped or refused, and associations that failed.

It has a file of its own, so that a flood of CT slices never makes the queue wait.
"""

import logging
import sqlite3
import time
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from lungate_gateway.database import Database, insert
from lungate_gateway.observability.logs import fields

log = logging.getLogger(__name__)

KEPT_PER_REASON = 10_000  # so that a flood for one reason leaves the records of the others

_MIGRATIONS = [
    [
        """CREATE TABLE drops (
            reason_code TEXT NOT NULL, number INTEGER NOT NULL, received REAL NOT NULL, caller TEXT NOT NULL,
            address TEXT NOT NULL, sop_class_uid TEXT NOT NULL, instance_uid TEXT NOT NULL, study_uid TEXT NOT NULL,
            PRIMARY KEY (reason_code, number)) WITHOUT ROWID"""
    ],
    [
        "ALTER TABLE drops ADD COLUMN accession TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE drops ADD COLUMN patient_id TEXT NOT NULL DEFAULT ''",
        "CREATE INDEX by_study ON drops (study_uid)",
    ],
]


class DropReason(StrEnum):
    """Why an object was not queued. A film that cannot be read has the decoder's `Reason` instead."""

    OWN_RESULT = "own_result"
    REPEAT = "repeat"
    OUTDATED = "outdated"
    OLD_STUDY = "old_study"
    OTHER_SOP_CLASS = "other_sop_class"
    OTHER_MODALITY = "other_modality"
    OTHER_BODY_PART = "other_body_part"
    NO_STUDY = "no_study"
    QUEUE_FULL = "queue_full"
    DISK_FULL = "disk_full"
    BRIDGE_ERROR = "bridge_error"


class Rejection(StrEnum):
    """Why a sender could not give us its objects."""

    UNKNOWN_CALLER = "unknown_caller"
    WRONG_CALLED_TITLE = "wrong_called_title"
    TOO_MANY_ASSOCIATIONS = "too_many_associations"
    TLS_FAILED = "tls_failed"
    NOT_DICOM = "not_dicom"
    UNSUPPORTED_SOP_CLASS = "unsupported_sop_class"
    UNSUPPORTED_SYNTAX = "unsupported_syntax"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Origin:
    """Who sent what, as far as we know. It names no patient."""

    caller: str = ""  # an AE title
    address: str = ""
    sop_class_uid: str = ""
    instance_uid: str = ""
    study_uid: str = ""
    accession: str = ""  # as a keyed hash
    patient_id: str = ""  # as a keyed hash


class DropLog:
    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "dropped.sqlite", _MIGRATIONS, create=True)

    @classmethod
    def read(cls, folder: Path, **clues: str | None) -> list[dict[str, Any]]:
        """Every record, oldest first, or those that have a `uid`, `accession` or `patient_id`.

        This makes no file, which the bridge might then have no right to write.
        """
        if not (folder / "dropped.sqlite").exists():
            return []
        columns = "received, reason_code, caller, address, sop_class_uid, instance_uid, study_uid"
        matches = ":uid IN (instance_uid, study_uid) OR accession = :accession OR patient_id = :patient_id"
        query = f"SELECT {columns} FROM drops WHERE {matches if clues else 1} ORDER BY received"
        with cls(folder)._database.transaction() as db:
            return [dict(row) for row in db.execute(query, clues)]

    def own_objects(self, study_uid: str, since: float) -> set[tuple[str, str]]:
        """The SOP class and instance UIDs of our results that have come back with a study."""
        query = """SELECT sop_class_uid, instance_uid FROM drops INDEXED BY by_study
            WHERE study_uid = ? AND reason_code = ? AND received >= ?"""
        with self._database.transaction() as db:
            return {(row[0], row[1]) for row in db.execute(query, [study_uid[:64], DropReason.OWN_RESULT, since])}

    def expire(self, before: float) -> None:
        with self._database.transaction() as db:
            db.execute("DELETE FROM drops WHERE received < ?", [before])

    def record(self, reason: StrEnum, origin: Origin) -> bool:
        """False if the record could not be written. The log then has the reason, without the UIDs."""
        values = {name: value[:64] for name, value in asdict(origin).items()}  # no valid value is longer
        try:
            with self._database.transaction() as db:
                query = "SELECT coalesce(max(number), 0) + 1 FROM drops WHERE reason_code = ?"
                (number,) = db.execute(query, [reason]).fetchone()
                db.execute(
                    "DELETE FROM drops WHERE reason_code = ? AND number <= ?", [reason, number - KEPT_PER_REASON]
                )
                insert(db, "drops", values | {"reason_code": reason, "number": number, "received": time.time()})
        except sqlite3.Error:
            log.exception("a drop could not be recorded", extra=fields(reason=reason, address=origin.address))
            return False
        return True
