"""A queue that any version wrote is delivered."""

import shutil

import pytest

from lungate.results.outcomes import read_cases
from tests.kit import forms
from tests.kit.pacs import Archive, Worklist, bridge, idle, items, listed, read, small, store
from tests.kit.processes import ROOT, lungate, until

STORED = ROOT / "tests/stored"
KEEP = ["--keep-days", 0]  # the samples grow older


@pytest.mark.parametrize("sample", ["queue-1-waiting.sqlite", "queue-2-waiting.sqlite"])
def test_a_stored_queue_is_delivered_and_knows_its_films_again(gateway, tmp_path, sample):
    """Each sample has a report to send, and a film to screen."""
    shutil.copy(STORED / sample, tmp_path / "queue.sqlite")
    shutil.copy(STORED / "dropped-1.sqlite", tmp_path / "dropped.sqlite")
    with (
        Archive() as archive,
        bridge(tmp_path, gateway.address, "--destination", archive.destination, *KEEP) as service,
    ):
        until(lambda: idle(service))
        assert store(service.port, small(SOPInstanceUID="1.2.2", StudyInstanceUID="1.3.2")) == 0
        until(lambda: idle(service))
    delivered = {film: sorted(result.Modality for result in made.values()) for film, made in archive.results().items()}
    assert delivered == {"1.2.1": ["SR"], "1.2.2": ["OT", "SR"]}
    assert sorted(row["reason_code"] for row in listed(tmp_path, "--dropped")) == ["repeat", "unknown_caller"]


def stored_film(number, study, **tags):
    """As it was sent when the samples below were made."""
    uids = {"SOPInstanceUID": f"1.2.{number}", "StudyInstanceUID": f"1.3.{study}", "SeriesInstanceUID": f"1.4.{number}"}
    return forms.dataset(forms.sample((128 + 2 * number, 128)), StudyDate=None, **uids, **tags)


def test_the_waiting_films_of_a_queue_of_format_1_become_studies(gateway, tmp_path):
    """Commit fc568ab recorded study 1 with no destination. Study 2 has a repeat, and study 4 a corrected patient."""
    shutil.copy(STORED / "queue-1-studies.sqlite", tmp_path / "queue.sqlite")
    (tmp_path / "results.csv").write_text("study_uid,covid\n1.3.1,1\n")
    assert "1 of 1" in lungate("pacs", "--state", tmp_path, "outcomes", tmp_path / "results.csv").stdout
    with (
        Archive() as archive,
        bridge(tmp_path, gateway.address, "--destination", archive.destination, *KEEP) as service,
    ):
        until(lambda: idle(service))
        assert set(archive.results()) == {"1.2.3", "1.2.4"}
        assert store(service.port, stored_film(1, 1)) == 0
        until(lambda: idle(service))
    delivered = {film: [result.PatientID for result in made.values()] for film, made in archive.results().items()}
    assert delivered == {"1.2.1": ["P1"] * 2, "1.2.3": ["P1"] * 2, "1.2.4": ["P2"] * 2}
    assert b"Test^Patient" not in (tmp_path / "queue.sqlite").read_bytes()


def test_a_queue_of_format_3_is_delivered_searched_and_corrected(gateway, tmp_path):
    """Study 1 has a report and a message to send, and an outcome. Study 2 waits, and study 3 was dropped."""
    state = shutil.copytree(STORED / "state-3", tmp_path / "state")
    assert [case.positive for case in read_cases(state / "outcomes.json")] == [True]
    with Archive() as archive, Worklist() as worklist:
        flags = ["--destination", f"{archive.destination}=report", "--hl7", worklist.address, *KEEP]
        with bridge(state, gateway.address, *flags) as service:
            until(lambda: idle(service))
            assert service.metric("lungate_pacs_live_positives", condition="covid") == 1
            assert store(service.port, stored_film(1, 1, AccessionNumber="A1", PatientID="P2")) == 0
            until(lambda: idle(service))
    told = [(message["PID.F3"], message["OBR.F18"], message["OBX.F11"]) for message in worklist.messages()]
    assert told == [("P1", "A1", "P"), ("P1", "A2", "P"), ("P1", "A1", "W"), ("P2", "A1", "P")]
    assert [items(read(file))["RESULT"] == ["Withdrawn"] for file in archive.received] == [False, False, True, False]
    assert [row["reason_code"] for row in listed(state, "A3")] == ["other_sop_class"]
