"""What users stored must open in every later version. Add a sample for each new format, and never change one."""

import shutil

from lungate_gateway.pacs.queue.history import History
from lungate_gateway.pacs.queue.schema import open_queue
from lungate_gateway.web.accounts import Accounts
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
