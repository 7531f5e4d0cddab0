"""What the bridge keeps on disk, and what it answers when it cannot keep or decode a film."""

import shutil
import sqlite3
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from lungate.errors import BackendError, LungateError
from lungate_gateway.pacs import drops
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.drops import DropLog, DropReason, Origin
from lungate_gateway.pacs.intake import Intake
from lungate_gateway.pacs.metrics import Metrics
from lungate_gateway.pacs.queue import Arrival, Limits, Queue
from lungate_gateway.pacs.sender import Sender
from lungate_gateway.pacs.worker import Worker
from tests.kit import forms
from tests.kit.pacs import small
from tests.kit.processes import ROOT

STORED = ROOT / "tests/stored"


def test_a_queue_of_format_1_keeps_every_value_and_knows_its_repeats(tmp_path):
    def contents():
        with closing(sqlite3.connect(tmp_path / "queue.sqlite")) as db:
            return db.execute("SELECT * FROM films").fetchall(), db.execute("SELECT * FROM objects").fetchall()

    shutil.copy(STORED / "queue-1.sqlite", tmp_path / "queue.sqlite")
    films, objects = contents()
    queue = Queue(tmp_path)
    assert contents() == ([(*row, None, None) for row in films], objects)
    finished = Arrival("identity 2", "pixels", "1.2.840.10008.1.2.1", b"", "1.2.2", "1.3")
    assert not queue.add(finished, b"film", Limits(10, 0, 0))


def test_a_queue_from_a_later_version_is_left_alone(tmp_path):
    Queue(tmp_path)
    sqlite3.connect(tmp_path / "queue.sqlite").execute("PRAGMA user_version = 99")
    with pytest.raises(LungateError, match="newer format"):
        Queue(tmp_path)


def test_a_flood_of_drops_is_bounded_and_leaves_other_reasons(tmp_path, monkeypatch):
    monkeypatch.setattr(drops, "KEPT_PER_REASON", 3)
    log = DropLog(tmp_path)
    log.record(DropReason.OLD_STUDY, Origin(instance_uid="old"))
    for number in range(10):
        log.record(DropReason.OTHER_SOP_CLASS, Origin(instance_uid=str(number)))
    assert [row["instance_uid"] for row in DropLog.read(tmp_path)] == ["old", "7", "8", "9"]


def store_with_a_killed_decoder(folder, film, log):
    def decode(_):
        raise BackendError("a decoder was killed")

    queue = Queue(folder)
    intake = Intake(BridgeSettings(), queue, log, SimpleNamespace(decode=decode), Metrics(queue))
    return intake.store(forms.save(film), Origin(sop_class_uid=film.SOPClassUID, instance_uid=film.SOPInstanceUID))


def test_a_killed_decoder_makes_the_sender_try_again(tmp_path):
    assert store_with_a_killed_decoder(tmp_path, small(), DropLog(tmp_path)) == 0xA700
    assert [row["reason_code"] for row in DropLog.read(tmp_path)] == ["bridge_error"]
    assert Queue(tmp_path).rows(everything=True) == []


def test_a_drop_that_cannot_be_recorded_is_not_called_a_success(tmp_path):
    log = DropLog(tmp_path)
    assert store_with_a_killed_decoder(tmp_path, small(StudyDate="20010101"), log) == 0
    (tmp_path / "dropped.sqlite").write_bytes(b"damaged" * 1000)
    assert store_with_a_killed_decoder(tmp_path, small(StudyDate="20010101"), log) == 0xA700


def test_a_delivery_that_cannot_be_recorded_is_not_sent_again(tmp_path, monkeypatch):
    shutil.copy(STORED / "queue-1.sqlite", tmp_path / "queue.sqlite")
    queue, stopping, sent, attempts = Queue(tmp_path), threading.Event(), [], []

    def send(_, files):
        sent.append(files)
        return {}

    def advance_at_the_second_attempt(*arguments):
        attempts.append(arguments)
        if len(attempts) == 1:
            raise sqlite3.OperationalError("database or disk is full")
        Queue.advance(queue, *arguments)
        stopping.set()

    monkeypatch.setattr(Sender, "send", send)
    monkeypatch.setattr(queue, "advance", advance_at_the_second_attempt)
    Worker(BridgeSettings(), queue, DropLog(tmp_path), None, Metrics(queue), stopping).deliver_results()
    assert sent == [{"report": b"report"}]
    assert queue.counts()["screened"] == 0
