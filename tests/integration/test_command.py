"""`lungate screen`, and the command around it."""

import itertools
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from click.testing import CliRunner

from lungate import cli
from lungate.channels import open_channel
from lungate.cli import COMMANDS
from lungate.machine import cores
from tests.kit import forms
from tests.kit.needs import needs_program
from tests.kit.processes import LUNGATE, lungate, run


def results(*arguments, **options):
    done = lungate("screen", "--json", *arguments, ok=False, **options)
    return [json.loads(line) for line in done.stdout.splitlines()], done.returncode


@pytest.fixture
def folder(tmp_path, film):
    for name in ("a/IM0001", "b/IM0001", "1.2.840.1", "1.2.840.2"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(film)
    (tmp_path / "ct.dcm").write_bytes(forms.dicom(forms.sample(), Modality="CT"))
    (tmp_path / "DICOMDIR").write_bytes(b"no film")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    return tmp_path


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path, film):
    (tmp_path / "\u80ba.dcm").write_bytes(film)
    done = lungate("screen", ".", cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert "\\u80ba.dcm" in done.stdout


def test_a_bad_file_is_named_and_the_rest_carry_on(folder, film):
    (folder / "cut.dcm").write_bytes(film[:5000])
    lines, status = results("cut.dcm", "./1.2.840.1", "missing.dcm", "ct.dcm", cwd=folder)
    assert status == 1
    assert [(line["file"], line["outcome"]) for line in lines] == [
        ("cut.dcm", "error"),
        ("./1.2.840.1", "screened"),
        ("missing.dcm", "error"),
        ("ct.dcm", "not_screened"),
    ]
    assert lines[1].keys() >= {
        "covid_probability",
        "threshold",
        "decision",
        "probabilities",
        "anomaly_score",
        "release",
    }
    for line, cause in zip([lines[0], *lines[2:]], ["cut short", "No such file", "CT"], strict=True):
        assert cause in line["reason"]
        assert "covid_probability" not in line


def test_outputs_overwrite_nothing_and_are_not_taken_for_films(folder):
    runs = [results(folder, "--masks", folder, "--overlays", folder) for _ in range(2)]
    assert [(len(lines), status) for lines, status in runs] == [(5, 0), (5, 0)]
    written = [line[kind] for lines, _ in runs for line in lines for kind in ("mask", "overlay") if kind in line]
    assert len(set(written)) == 16 == len(list(folder.glob("*.png")))


def test_a_gateway_gives_the_same_lines(folder, gateway):
    (folder / "empty").touch()
    assert results(folder, "--server", gateway.address) == results(folder)


def test_the_table_states_the_limits_and_shows_names_as_text(folder, film):
    (folder / "[red]\x1b[2J.dcm").write_bytes(film)
    (folder / ("1.2.840." * 10)).write_bytes(film)
    table = lungate("screen", ".", cwd=folder).stdout
    rows = [line for line in table.splitlines() if line.startswith(("opacity", "no opacity"))]
    assert [re.search("Mild|Moderate|Severe|No lung", row).start() for row in rows] == [table.index("Summary")] * 6
    assert "[red]?[2J.dcm" in table
    assert "1 not screened" in table
    assert "cannot tell COVID-19 from other pneumonia" in table
    assert "not a medical device" in table


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--server", "127.0.0.1:1"], "UNAVAILABLE"),
        (["--repository", "."], "no deployment.json"),
        (["--release", "x"], "no release called x"),
    ],
)
def test_mistakes_get_a_message_not_a_traceback(folder, arguments, words):
    done = lungate("screen", "ct.dcm", *arguments, ok=False, cwd=folder)
    assert done.returncode == 1
    assert words in done.stderr
    assert "Traceback" not in done.stderr


def as_an_ordinary_user():
    """What to put before a command so that permissions bind it, as they do not bind root."""
    if os.geteuid():
        return []
    return [needs_program("setpriv"), "--bounding-set=-dac_override,-dac_read_search"]


@pytest.mark.parametrize("mode", [0o644, 0o000])
def test_a_folder_that_cannot_be_searched_costs_only_its_own_films(folder, mode):
    (folder / "a").chmod(mode)
    done = run(*as_an_ordinary_user(), *LUNGATE, "screen", "--json", ".", "a/IM0001", ok=False, cwd=folder)
    (folder / "a").chmod(0o755)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["file"] for line in lines if line["outcome"] == "screened"] == [
        "./1.2.840.1",
        "./1.2.840.2",
        "./b/IM0001",
    ]
    assert {line["reason"] for line in lines if line["outcome"] == "error"} == {
        "the file cannot be opened: Permission denied"
    }
    assert (done.returncode, done.stderr) == (1, "")


def test_pictures_are_private(folder):
    (line,), _ = results("b", "--overlays", "out", cwd=folder, umask=0o022)
    assert [(folder / name).stat().st_mode & 0o777 for name in ("out", line["overlay"])] == [0o700, 0o600]


def test_a_full_disk_leaves_a_message_the_result_and_no_half_picture(folder, gateway):
    """A limit on a file's size fails a write part of the way through, as a full disk does."""
    command = [*LUNGATE, "screen", "--json", "b", "--overlays", "out", "--server", gateway.address]
    done = run(needs_program("prlimit"), "--fsize=20000", *command, ok=False, cwd=folder)
    assert (done.returncode, done.stderr) == (1, "Error: out/IM0001.overlay.png: File too large\n")
    assert json.loads(done.stdout)["outcome"] == "screened"
    assert not list((folder / "out").iterdir())


@pytest.mark.parametrize("style", [[], ["--json"]])
def test_output_to_a_full_disk_gets_a_message(folder, style):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [*LUNGATE, "screen", *style, folder / "b"], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "No space left on device" in done.stderr


@pytest.mark.parametrize(
    "arguments", [["empty\x1b[2J"], ["b", "--repository", "empty\x1b[2J"], ["b", "--masks", "ct.dcm/\x9b2J"]]
)
def test_no_escape_code_reaches_an_error_message(folder, arguments):
    (folder / "empty\x1b[2J").mkdir()
    done = lungate("screen", *arguments, ok=False, cwd=folder)
    assert "?" in done.stderr
    assert done.stderr.replace("\n", "").isprintable()


class Flaky:
    """A gateway whose models are away for the films that `fails` picks. It counts its calls."""

    def __init__(self, gateway, fails):
        self.calls, self._fails = itertools.count(), fails
        self._channel = open_channel(gateway.address, None)
        self._server = grpc.server(ThreadPoolExecutor(8), handlers=[self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def service(self, details):
        def relay(request, context):
            if details.method.endswith("/Screen") and self._fails(next(self.calls), request):
                context.abort(grpc.StatusCode.UNAVAILABLE, "no backend")
            return self._channel.unary_unary(details.method)(request)

        return grpc.unary_unary_rpc_method_handler(relay)

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()
        self._channel.close()


def test_a_passing_outage_costs_no_film(folder, gateway):
    with Flaky(gateway, lambda call, _: call < 8) as flaky:
        lines, status = results(folder, "--server", flaky.address)
    assert (len(lines), status) == (5, 0)
    assert next(flaky.calls) == 8 + 5


def test_a_lasting_outage_keeps_every_result_in_hand(folder, gateway, monkeypatch):
    monkeypatch.setattr("lungate.commands.remote.FILM_SECONDS", 1)
    (folder / "a/IM0001").write_bytes(b"the unlucky one")
    with Flaky(gateway, lambda _, request: b"unlucky" in request) as flaky:
        done = CliRunner().invoke(cli.lungate, ["screen", str(folder), "--server", flaky.address])
    assert done.exit_code == 1
    assert "1 of 5 files have no result" in done.stderr
    assert all(words in done.stdout for words in ("1.2.840.1", "b/IM0001", "ct.dcm", "not a medical device"))


def test_help_imports_no_sub_command():
    done = run(sys.executable, "-X", "importtime", "-m", "lungate", "--help")
    assert all(name in done.stdout for name in COMMANDS)
    assert "numpy" not in done.stderr


@pytest.mark.parametrize(
    "files", [{"cpu.max": "50000 100000"}, {"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}]
)
def test_threads_follow_the_containers_limit(tmp_path, files):
    unlimited = cores(tmp_path)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cores(tmp_path) == 1
    (tmp_path / "cpu.max").write_text("max 100000")
    assert unlimited == cores(tmp_path) or "cpu.max" not in files
