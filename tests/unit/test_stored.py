"""What users stored must open in every later version. Add a sample for each new format, and never change one."""

import shutil

from lungate_gateway.pacs.queue import Queue
from lungate_gateway.web.accounts import Accounts
from tests.kit.processes import ROOT

STORED = ROOT / "tests/stored"


def test_a_queue(tmp_path):
    shutil.copy(STORED / "queue-1.sqlite", tmp_path / "queue.sqlite")
    queue = Queue(tmp_path)
    assert (queue.next("received"), queue.next("screened")) == ((1, {"film": b"film"}), (2, {"report": b"report"}))
    assert queue.rows(everything=True)[2]["result"] == {"outcome": "not_screened"}


def test_accounts(tmp_path):
    shutil.copy(STORED / "accounts-1.sqlite", tmp_path / "accounts.sqlite")
    assert Accounts(tmp_path).check("nurse@clinic.test", "a long enough password").approved
