"""What users stored must open in every later version. Add a sample for each new format, and never change one."""

import json
import shutil

from lungate.releases.repository import Repository
from lungate_gateway.pacs.queue import Queue
from lungate_gateway.web.accounts import Accounts
from tests.kit.processes import ROOT

STORED = ROOT / "tests/stored"


def test_a_release_and_its_deployment():
    repository = Repository(STORED)
    assert repository.deployment().roles == {"live": "release-1", "canary": "b"}
    stored = json.loads(repository.manifest_file("release-1").read_text())
    assert repository.release().model_dump(mode="json", exclude_unset=True) == stored


def test_a_queue(tmp_path):
    shutil.copy(STORED / "queue-1.sqlite", tmp_path / "queue.sqlite")
    queue = Queue(tmp_path)
    assert (queue.next("received"), queue.next("screened")) == ((1, {"film": b"film"}), (2, {"report": b"report"}))
    assert queue.rows(everything=True)[2]["result"] == {"outcome": "not_screened"}


def test_accounts(tmp_path):
    shutil.copy(STORED / "accounts-1.sqlite", tmp_path / "accounts.sqlite")
    assert Accounts(tmp_path).check("nurse@clinic.test", "a long enough password").approved
