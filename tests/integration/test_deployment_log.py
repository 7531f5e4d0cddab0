"""The log of who changed what is served, also when commands race or are killed."""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count, pairwise

import pytest

from lungate.errors import ReleaseError
from lungate.releases import deployment_log, promotion
from lungate.releases.deployment import Deployment
from lungate.releases.deployment_log import changes
from lungate.releases.repository import Repository
from tests.kit import films
from tests.kit.processes import run
from tests.kit.releases import release

# Takes the shadow from release "a" to "b", and is killed before its nth change to the folder.
KILLED = """
import os, signal, sys
from pathlib import Path
from lungate.releases.deployment_log import deploy
from lungate.releases.repository import Repository

site, left = Repository(Path(sys.argv[1])), [int(sys.argv[2])]

def kill(event, arguments):
    if event == "os.rename" or (event == "os.remove" and str(arguments[0]).endswith(".next")):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
deploy(site, site.deployment().model_copy(update={"shadow": sys.argv[3]}), "shadow", sys.argv[3])
"""


def add(site, name, **changes):
    site.manifest_file(name).write_text(site.release().derived(name, **changes).model_dump_json())


def is_unbroken(site):
    log = changes(site)
    return all(one.after == other.before for one, other in pairwise(log)) and log[-1].after == site.deployment().served


def test_every_change_is_logged_with_who_and_when_and_a_rollback_erases_nothing(site, monkeypatch):
    first, began = site.release().name, datetime.now(UTC).replace(microsecond=0)
    add(site, "weak", quality=site.release().quality | {"auc": 0.55})
    monkeypatch.setenv("LUNGATE_USER", "pipeline\x1b[2J")
    release(site, "shadow", "weak")
    release(site, "shadow", "--stop")
    release(site, "canary", "weak", "--share", 0.25, "--force")
    release(site, "canary", "--stop")
    release(site, "promote", "weak", "--force")
    release(site, "rollback")
    # These change nothing.
    release(site, "promote", "weak", status=1)
    release(site, "promote", first)
    release(site, "canary", "--stop")
    release(site, "prune")
    release(site, "prune", "weak")

    log = [json.loads(line) for line in release(site, "log", "--json").splitlines()]
    actions = ["shadow", "stop-shadow", "canary", "stop-canary", "promote", "rollback", "prune"]
    assert [(line["action"], line["releases"]) for line in log] == [
        (action, [first if action == "rollback" else "weak"]) for action in actions
    ]
    assert [line["action"] for line in log if line["overrode"]] == ["canary", "promote"]
    assert all(began <= change.time <= datetime.now(UTC) for change in changes(site))
    assert is_unbroken(site)
    earlier, *shown = release(site, "log").splitlines()
    assert "not logged" in earlier
    assert ["pipeline?[2J@" in line for line in shown] == [True] * len(actions)
    assert f"(live: {first}, canary: weak for 25% of studies)  by force, although its own AUC" in shown[2]


def test_a_command_that_is_killed_at_any_step_is_logged_if_and_only_if_it_took_effect(tmp_path):
    site, took_effect = Repository(tmp_path), []
    deployment_log.deploy(site, Deployment(live="first"), "promote", "first")
    for step in count(1):  # each finds what the one before it left behind
        done = run(sys.executable, "-c", KILLED, site.root, step, name := f"trial-{step}", ok=False)
        assert done.returncode in (0, -signal.SIGKILL), done.stderr
        if site.deployment().shadow == name:
            took_effect.append(name)
        assert [change.releases[0] for change in changes(site)] == ["first", *took_effect]
        assert is_unbroken(site)
        if done.returncode == 0:
            break
    assert 1 < len(took_effect) < step
    assert len((site.root / deployment_log.FILE).read_text().splitlines()) == 1 + len(took_effect)


def test_racing_commands_are_logged_in_the_order_in_which_they_took_effect(site, monkeypatch):
    monkeypatch.setattr(promotion, "verify", lambda *_: None)  # so that they meet at the lock
    for name in (names := ["a", "b", "c"]):
        add(site, name)
    commands = [(promotion.promote, site, name) for name in names] + [(promotion.roll_back, site)]
    commands += [(promotion.start_shadow, site, name) for name in names]
    with ThreadPoolExecutor(len(commands)) as threads:
        started = [(command, threads.submit(command, *arguments)) for command, *arguments in commands * 4]
    assert all(isinstance(future.exception(), ReleaseError | None) for _, future in started)
    done = [command for command, future in started if not future.exception()]
    logged = [change.action for change in changes(site)]
    assert logged.count("shadow") == done.count(promotion.start_shadow) > 0
    assert logged.count("rollback") == done.count(promotion.roll_back)
    assert is_unbroken(site)


def test_an_edit_by_hand_shows_and_a_damaged_log_stops_no_rollback(site, caplog):
    first = site.release().name
    add(site, "second")
    release(site, "promote", "second")
    with (site.root / deployment_log.FILE).open("ab") as file:
        file.write(b'{"format": 1, "ti\xff')
    release(site, "rollback")
    films.deploy_by_hand(site, Deployment(live="second"))
    *_, promoted, rolled_back, edited = release(site, "log").splitlines()
    assert ("promote second" in promoted, f"rollback {first}" in rolled_back) == (True, True)
    assert edited.endswith("by hand or by an earlier Lungate  (live: second)")
    assert "Line 2 of" in caplog.text


def test_a_log_of_a_newer_format_is_refused(site):
    (site.root / deployment_log.FILE).write_text('{"format": 2}\n')
    with pytest.raises(ReleaseError, match="upgrade Lungate"):
        changes(site)
