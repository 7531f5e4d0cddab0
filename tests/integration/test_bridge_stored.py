"""A queue that any version wrote is delivered. Each sample has a report to send, and a film to screen."""

import shutil

import pytest

from tests.kit.pacs import Archive, bridge, idle, listed, small, store
from tests.kit.processes import ROOT, until

STORED = ROOT / "tests/stored"


@pytest.mark.parametrize("sample", ["queue-1-waiting.sqlite", "queue-2-waiting.sqlite"])
def test_a_stored_queue_is_delivered_and_knows_its_films_again(gateway, tmp_path, sample):
    shutil.copy(STORED / sample, tmp_path / "queue.sqlite")
    shutil.copy(STORED / "dropped-1.sqlite", tmp_path / "dropped.sqlite")
    with Archive() as archive, bridge(tmp_path, gateway.address, "--destination", archive.destination) as service:
        until(lambda: idle(service))
        assert store(service.port, small(SOPInstanceUID="1.2.2", StudyInstanceUID="1.3.2")) == 0
    delivered = {film: sorted(result.Modality for result in made.values()) for film, made in archive.results().items()}
    assert delivered == {"1.2.1": ["SR"], "1.2.2": ["OT", "SR"]}
    assert sorted(row["reason_code"] for row in listed(tmp_path, "--dropped")) == ["repeat", "unknown_caller"]
