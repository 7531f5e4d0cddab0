"""`release push` and `release import`, through fsspec."""

import shutil
import uuid

import fsspec
import pytest

from lungate.releases import publishing
from lungate.releases.repository import Repository
from lungate.releases.store import Store
from tests.kit.processes import ROOT, run
from tests.kit.releases import release


@pytest.fixture
def home(tmp_path):
    """It is small, and of format 1. `rare` is live, and `first` has the same models."""
    return Repository(shutil.copytree(ROOT / "tests/stored/repository-1", tmp_path / "home"))


@pytest.fixture
def away(tmp_path):
    (tmp_path / "away").mkdir()
    return Repository(tmp_path / "away")


@pytest.fixture
def memory():
    yield (url := f"memory://{uuid.uuid4().hex}")
    fsspec.filesystem("memory").rm(url, recursive=True)


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path / "a [shared]::drive")


def same(one, other):
    return one.model_dump_json() == other.model_dump_json()


@pytest.mark.parametrize("store", ["memory", "folder"])
def test_a_pushed_release_is_imported_whole(store, home, away, request):
    url = request.getfixturevalue(store)
    for name in ("first", "rare", "rare"):
        assert f"import {url}/{name}" in release(home, "push", name, url)
    release(away, "import", f"{url}/rare/")
    release(away, "import", f"{url}/first/first.release.json")
    for name in ("first", "rare"):
        assert same(away.release(name), home.release(name))
        publishing.verify(away, away.release(name))


def test_a_pushed_folder_passes_sha256sum_and_holds_nothing_of_the_site(home, tmp_path):
    release(home, "promote", "first", "--force")
    release(home, "push", "rare", (tmp_path / "out").as_uri())
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=tmp_path / "out/rare").stdout.splitlines()
    files = [file.name for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert len(checked) == len(files) - 1
    assert set(files) == {"SHA256SUMS", "rare.release.json", "model.onnx", "config.pbtxt"}


def test_a_repository_is_imported_from_a_url(home, away, tmp_path):
    archive = shutil.make_archive(tmp_path / "models", "zip", home.root)
    assert release(away, "import", f"zip://::{archive}", "--name", "ours") == "Imported ours\n"
    assert away.release().heads.classes.calibration == home.release("rare").heads.classes.calibration


def test_a_changed_or_missing_file_is_refused_and_a_push_mends_it(home, away, memory):
    release(home, "push", "rare", memory)
    files = fsspec.filesystem("memory")
    for file in set(files.find(memory)) - set(files.glob(f"{memory}/*/SHA256SUMS")):
        whole = files.cat_file(file)
        files.pipe_file(file, whole + b" ")  # which leaves a manifest or a config valid
        assert "does not match its checksum" in release(away, "import", f"{memory}/rare", status=1)
        files.rm(file)
        assert f"{memory}/rare has no " in release(away, "import", f"{memory}/rare", status=1)
        files.pipe_file(file, whole)
    assert list(away.root.iterdir()) == []
    files.pipe_file(file, b"half")
    release(home, "push", "rare", memory)
    release(away, "import", f"{memory}/rare")


def test_a_push_notices_a_store_that_keeps_something_else(home, memory, monkeypatch):
    write = Store.write

    def lossy(store, path, data, *mode):
        write(store, path, data[:-1] if path.endswith(".onnx") else data, *mode)

    monkeypatch.setattr(Store, "write", lossy)
    assert "differs from what was sent" in release(home, "push", "rare", memory, status=1)
    assert Store(memory).read("rare/rare.release.json") is None


def test_a_push_overwrites_no_other_release_and_spoils_no_repository(home, away, memory):
    release(home, "push", "rare", memory)
    release(away, "import", home.manifest_file("first"), "--name", "rare")
    assert "releases never change" in release(away, "push", "rare", memory, status=1)
    assert Store(memory).read("rare/rare.release.json") == home.manifest_file("rare").read_bytes()
    assert "is a repository" in release(home, "push", "first", away.root, status=1)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("memory://nothing", "memory://nothing is no release"),
        ("memory://nothing/a.release.json", "memory://nothing has no a.release.json"),
        ("memory://me:secret@nothing/a?signature=secret", "memory://nothing/a is no release"),
        ("unheard-of://me:secret@bucket/a", "Protocol not known"),
    ],
)
def test_a_source_that_is_no_release_is_named_without_its_password(source, words, away):
    said = release(away, "import", source, status=1)
    assert words in said
    assert "secret" not in said
