"""Lungate as a user installs it: outside the checkout, with no PyTorch and no network."""

import json
import shutil
import sys

import pytest

from lungate.releases.repository import starter
from tests.kit.needs import need, needs_program
from tests.kit.processes import ROOT, run


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    home = tmp_path_factory.mktemp("install")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", home, ROOT)
    run(sys.executable, "-m", "venv", home / "venv")
    run(home / "venv/bin/pip", "install", "--no-compile", *home.glob("*.whl"))
    yield home / "venv/bin"
    shutil.rmtree(home)


def screen_offline(installed, film, folder):
    (folder / "film.dcm").write_bytes(film)
    offline = [needs_program("unshare"), "--map-root-user", "--net"]
    need(run(*offline, "true", ok=False).returncode == 0, "the right to make a network namespace")
    return json.loads(run(*offline, installed / "lungate", "screen", "--json", "film.dcm", cwd=folder).stdout)


def test_from_a_wheel(installed, film, screen, tmp_path):
    assert run(installed / "python", "-c", "import torch", ok=False).returncode == 1
    assert screen_offline(installed, film, tmp_path)["covid_probability"] == pytest.approx(
        screen(film).scores.probability
    )


def test_a_missing_extra_is_named(installed):
    assert "'.[train]'" in run(installed / "lungate", "train", "lung-unet", ok=False).stderr


def test_the_packaged_starter_is_read_only_and_can_be_copied(installed, tmp_path):
    packaged = next(installed.parent.glob("lib/*/site-packages/lungate/model_repository"))
    assert "read-only" in run(installed / "lungate", "release", "rollback", "--repository", packaged, ok=False).stderr
    assert "live: starter" in run(installed / "lungate", "release", "init", tmp_path / "site").stdout


def test_from_a_git_url(installed, film, tmp_path):
    need((ROOT / ".git").exists(), "a git checkout")
    run(installed / "pip", "install", "--no-deps", "--force-reinstall", f"git+{ROOT.as_uri()}")
    assert screen_offline(installed, film, tmp_path)["outcome"] == "screened"


def test_the_starter_is_small_and_names_no_path():
    files = [file for file in starter().rglob("*") if file.is_file()]
    assert sum(file.stat().st_size for file in files) < 40e6
    assert not [file for file in files if b"site-packages" in file.read_bytes()]
