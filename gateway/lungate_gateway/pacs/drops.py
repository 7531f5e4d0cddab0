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

from lungate_gateway.database import Database
from lungate_gateway.observability.logs import fields

log = logging.getLogger(__name__)

KEPT_PER_REASON = 10_000  # so that a flood for one reason leaves the records of the others

_MIGRATIONS = [
    [
        """CREATE TABLE drops (
            reason_code TEXT NOT NULL, number INTEGER NOT NULL, received REAL NOT NULL, caller TEXT NOT NULL,
            address TEXT NOT NULL, sop_class_uid TEXT NOT NULL, instance_uid TEXT NOT NULL, study_uid TEXT NOT NULL,
            PRIMARY KEY (reason_code, number)) WITHOUT ROWID"""
    ]
]


class DropReason(StrEnum):
    """Why an object was not queued. A film that cannot be read has the decoder's `Reason` instead."""

    OWN_RESULT = "own_result"
    REPEAT = "repeat"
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


class DropLog:
    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "dropped.sqlite", _MIGRATIONS, create=True)

    @classmethod
    def read(cls, folder: Path) -> list[dict[str, Any]]:
        """Every record, oldest first. This makes no file, which the bridge might then have no right to write."""
        if not (folder / "dropped.sqlite").exists():
            return []
        columns = "received, reason_code, caller, address, sop_class_uid, instance_uid, study_uid"
        with cls(folder)._database.transaction() as db:
            return [dict(row) for row in db.execute(f"SELECT {columns} FROM drops ORDER BY received")]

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
                db.execute(
                    """INSERT INTO drops VALUES
                    (:reason, :number, :now, :caller, :address, :sop_class_uid, :instance_uid, :study_uid)""",
                    values | {"reason": reason, "number": number, "now": time.time()},
                )
        except sqlite3.Error:
            log.exception("a drop could not be recorded", extra=fields(reason=reason, address=origin.address))
            return False
        return True
