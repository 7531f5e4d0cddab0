"""`lungate screen`, and the command around it."""

import json
import sys

import pytest

from lungate.cli import COMMANDS
from lungate.machine import cores
from tests.kit import forms
from tests.kit.processes import lungate, run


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
    assert {line.index(" suspected") + 1 for line in table.splitlines()[1:3]} == {table.index("Result")}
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
