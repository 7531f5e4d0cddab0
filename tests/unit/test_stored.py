"""What users stored must open in every later version. Add a sample for each new format, and never change one."""

import shutil
from datetime import timedelta

from lungate_gateway.pacs.queue.history import History
from lungate_gateway.pacs.queue.schema import open_queue
from lungate_gateway.web.accounts import Accounts
from lungate_gateway.web.cases import Cases
from tests.kit.processes import ROOT

STORED = ROOT / "tests/stored"


def test_a_queue(tmp_path):
    shutil.copy(STORED / "queue-1.sqlite", tmp_path / "queue.sqlite")
    queue = open_queue(tmp_path)
    assert [(row["id"], row["state"], row["instance_uid"], row["result"]) for row in History(queue).everything()] == [
        (1, "received", "1.2.0", None),
        (2, "screened", "1.2.1", {"outcome": "screened"}),
        (3, "done", "1.2.2", {"outcome": "not_screened"}),
    ]
    assert (tmp_path / "queue.sqlite-journal").stat().st_size == 0  # which every deletion reads through
    with queue.transaction() as db:
        kept = db.execute("SELECT data FROM files UNION ALL SELECT data FROM outgoing").fetchall()
        assert [row["data"] for row in kept] == [b"film", b"report"]
        assert not db.execute("PRAGMA foreign_key_check").fetchall()


def test_accounts(tmp_path):
    shutil.copy(STORED / "accounts-1.sqlite", tmp_path / "accounts.sqlite")
    assert Accounts(tmp_path).check("nurse@clinic.test", "a long enough password").approved


def test_accounts_with_their_cases(tmp_path):
    shutil.copytree(STORED / "web-2", tmp_path, dirs_exist_ok=True)
    owner, cases = Accounts(tmp_path).by_email("nurse@clinic.test"), Cases(tmp_path, timedelta(days=36500))
    later, earlier = cases.recent(owner, 9, words="mrn 17")
    assert (later.details.patient_id, later.result.scores.extent.total, later.mail) == ("P1", 4.0, "failed")
    assert (later.comparison.previous_code, later.comparison.change.direction) == (earlier.code, "worse")
    assert cases.picture(owner, later.code, "overlay") == b"overlay"
