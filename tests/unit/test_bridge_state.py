"""What the bridge keeps on disk and for how long, and what it does when it cannot keep, decode or deliver."""

import sqlite3
import time
from contextlib import contextmanager

import pytest
from click.testing import CliRunner
from pydantic import ValidationError

from lungate.errors import BackendError, LungateError
from lungate_gateway.database import Database
from lungate_gateway.pacs import drops
from lungate_gateway.pacs.command import command
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.drops import DropLog, DropReason, Origin
from lungate_gateway.pacs.queue import upkeep
from lungate_gateway.pacs.queue.outbox import Failure
from lungate_gateway.pacs.queue.schema import open_queue
from tests.kit.bench import PACS, WORKLIST, Bench, corrected, exposure
from tests.kit.pacs import add_finished_studies


def test_a_queue_from_a_later_version_is_left_alone(tmp_path):
    open_queue(tmp_path)
    sqlite3.connect(tmp_path / "queue.sqlite").execute("PRAGMA user_version = 99")
    with pytest.raises(LungateError, match="newer format"):
        open_queue(tmp_path)


def test_a_queue_opens_only_with_its_own_key(tmp_path):
    Bench(tmp_path)
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600
    (tmp_path / "key").write_text("another key, of more than 32 characters")
    with pytest.raises(LungateError, match="restore that key"):
        Bench(tmp_path)
    (tmp_path / "key").unlink()
    with pytest.raises(LungateError, match="cannot be read"):
        Bench(tmp_path)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("pacs:104", "TITLE@HOST:PORT"),
        (f"{PACS}=sr", "none of the"),
        (f"{PACS},{PACS}", "twice"),
        ("A@b:99999", "port"),
    ],
)
def test_a_bad_destination_names_its_fault(written, cause):
    with pytest.raises(ValidationError, match=cause):
        BridgeSettings(destination=written)


def test_a_flood_of_drops_is_bounded_and_leaves_other_reasons(tmp_path, monkeypatch):
    monkeypatch.setattr(drops, "KEPT_PER_REASON", 3)
    log = DropLog(tmp_path)
    log.record(DropReason.OLD_STUDY, Origin(instance_uid="old"))
    for number in range(10):
        log.record(DropReason.OTHER_SOP_CLASS, Origin(instance_uid=str(number)))
    assert [row["instance_uid"] for row in DropLog.read(tmp_path)] == ["old", "7", "8", "9"]


def test_a_killed_decoder_makes_the_sender_try_again(tmp_path):
    def decode(_):
        raise BackendError("a decoder was killed")

    bench = Bench(tmp_path)
    bench.decoders.decode = decode
    assert bench.store(exposure(1)) == 0xA700
    assert [row["reason_code"] for row in DropLog.read(tmp_path)] == ["bridge_error"]
    assert bench.rows() == []


def test_a_drop_that_cannot_be_recorded_is_not_called_a_success(tmp_path):
    bench, old = Bench(tmp_path), exposure(1, StudyDate="20010101")
    assert bench.store(old) == 0
    (tmp_path / "dropped.sqlite").write_bytes(b"damaged" * 1000)
    assert bench.store(old) == 0xA700


def test_a_delivery_that_cannot_be_recorded_is_not_sent_again(tmp_path, monkeypatch):
    bench = Bench(tmp_path, hl7="")

    def fail_once(*_):
        monkeypatch.undo()
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(bench.outbox, "record", fail_once)
    bench.send(exposure(1))
    assert [kind for kind, _ in bench.pacs.received] == ["report", "picture", "outline"]
    assert bench.rows()[0]["state"] == "done"


def test_a_refused_class_fills_no_queue_and_is_kept_until_it_is_given_up(tmp_path):
    def outlines():
        return [each["state"] for row in bench.rows() for each in row["results"][0]["deliveries"][2:3]]

    bench = Bench(tmp_path, max_films=1)
    bench.pacs.failures = refusal = {"outline": Failure("it takes none", is_refusal=True)}
    for seed in (1, 2):
        bench.send(exposure(seed, StudyInstanceUID=f"1.3.{seed}"))
    assert (outlines(), sum(bench.history.counts().values())) == (["refused"] * 2, 0)
    bench.pacs.failures = {}
    bench.work()
    bench = Bench(tmp_path, give_up_hours=1e-12)
    bench.pacs.failures = refusal
    bench.send(exposure(3, StudyInstanceUID="1.3.3"))
    assert outlines() == ["delivered", "delivered", "dropped"]


def test_what_waits_follows_a_destination_that_has_moved(tmp_path):
    bench = Bench(tmp_path)
    for peer in bench.peers.values():
        peer.go_down()
    bench.send(exposure(1))
    bench = Bench(tmp_path, destination="NEW@127.0.0.1:105", hl7="")
    bench.work()
    assert [kind for kind, _ in bench.peers["NEW@127.0.0.1:105"].received] == ["report", "picture", "outline"]
    assert [(row["state"], row["error"]) for row in bench.rows()] == [
        ("failed", f"{WORKLIST} did not store the message (it is no longer named as a destination)")
    ]


def test_a_purged_study_leaves_no_file_and_is_screened_as_new(tmp_path, monkeypatch):
    bench = Bench(tmp_path, give_up_hours=1e-12)
    with monkeypatch.context() as patch:
        patch.setattr(bench.client, "screen_study", None)
        bench.store(exposure(1)), bench.store(exposure(2)), bench.worker.step()
    assert [(row["state"], row["error"]) for row in bench.rows()] == [("failed", "the bridge failed with TypeError")]
    assert (upkeep.purge(bench.queue, []), bench.rows()) == (1, [])
    assert b"Test^Patient" not in bench.queue.file.read_bytes()
    bench.pacs.go_down()
    bench.send(exposure(1))
    upkeep.purge(bench.queue, [])
    bench.pacs.failures = {}
    bench.send(exposure(1))
    assert (len(bench.pacs.received), len(bench.worklist.received)) == (3, 1)


def test_only_finished_studies_expire(tmp_path):
    bench = Bench(tmp_path)
    bench.send(exposure(1))
    bench.worklist.go_down()
    bench.send(exposure(2, StudyInstanceUID="1.3.2"))
    bench.store(exposure(3, StudyInstanceUID="1.3.3"))
    assert upkeep.expire(bench.queue, time.time() - 60) == 0
    assert upkeep.expire(bench.queue, time.time()) == 1
    assert [row["study_uid"] for row in bench.rows()] == ["1.3.2", "1.3.3"]


def test_list_finds_a_study_and_a_drop_by_any_of_their_names(tmp_path):
    def listed(*arguments):
        return CliRunner().invoke(command, ["--state", tmp_path, "list", *arguments])

    bench = Bench(tmp_path)
    bench.send(film := exposure(1), exposure(2, "lateral"))
    bench.send(corrected(film, ViewPosition="PA"))
    bench.send(exposure(3, StudyInstanceUID="1.3.3", StudyDate="20010101", AccessionNumber="A3", PatientID="P3"))
    (way,) = {listed(*names).output for names in (["A1"], ["1.3.1"], ["1.2.2"], ["--patient", "P1"])}
    for words in ("'1.2.1' arrived from 'PACS': replaced", "not_frontal", "replaces report", f"{PACS}: delivered"):
        assert words in way
    assert "old_study" not in way and "Test" not in way
    assert all("old_study" in listed(*names).output for names in (["A3"], ["1.3.3"], ["--patient", "P3"]))
    assert listed("A9").exit_code == 1 and "nothing by that name" in listed("A9").output


def test_the_work_for_a_study_does_not_grow_with_the_finished_ones(tmp_path, monkeypatch):
    """It counts the steps of SQLite's virtual machine, which no load on this computer can change."""
    transaction, steps = Database.transaction, []

    @contextmanager
    def counted(self, **options):
        with transaction(self, **options) as db:
            db.set_progress_handler(lambda: steps.append(1), 1)
            yield db

    def work_among(finished):
        bench = Bench(tmp_path / str(finished), destination=f"{PACS}=report+rejection")
        bench.send(exposure(9, StudyInstanceUID="1.3.9", PatientID="P9"))
        add_finished_studies(bench.queue, finished)
        steps.clear()
        with monkeypatch.context() as patch:
            patch.setattr(Database, "transaction", counted)
            for film in (exposure(1), exposure(1), exposure(2), exposure(2, PatientID="P2")):
                bench.send(film)
            upkeep.expire(bench.queue, 0), bench.history.oldest_seconds(), list(bench.history.unfinished())
            assert list(bench.history.find(uid="1.3.1", accession="none", patient_id="none"))
        return len(steps)

    assert work_among(5000) < 1.02 * work_among(50)
