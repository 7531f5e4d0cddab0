"""The table and the pictures of `lungate screen`."""

import os
from pathlib import Path

import pytest

from lungate.commands.pictures import PictureFolders
from lungate.commands.table import Table
from lungate.results.film import PictureKind, Result
from lungate.results.notices import Notice
from lungate.results.scores import Decision, Finding, FindingDecision, Scores


@pytest.fixture
def shown(capsys):
    def show(*results):
        table = Table(["film.dcm"])
        for result in results:
            table.add("film.dcm", result)
        table.close()
        return capsys.readouterr().out

    return show


def test_a_release_of_findings_with_no_target_or_anomaly_score(shown):
    findings = {
        "effusion": Finding(0.8, 0.3, FindingDecision.PRESENT),
        "hernia": Finding(0.01, 0.3, FindingDecision.ABSENT),
    }
    result = Result("mine", Scores(decision=Decision.SUSPECTED, findings=findings))
    table = shown(result)
    assert table.splitlines()[1].split(None, 2) == ["suspected", "film.dcm", result.summary]
    assert "80.0%" in table
    for missing in ("hernia", "none", "anomaly"):
        assert missing not in table.lower()


def test_each_release_that_answered_states_its_limits(shown):
    table = shown(*(Result(name, Scores(decision=Decision.NOT_SUSPECTED, limits=(f"Not {name}.",))) for name in "ab"))
    assert "Release a. Not a.\nRelease b. Not b." in table


def test_no_escape_code_from_a_release_or_a_gateway_is_shown(shown):
    code = "\x1b]0;title\a\x9b"
    scores = Scores(decision=Decision.INDETERMINATE, doubts=(code,), limits=(code,))
    table = shown(Result(code, scores, notices=(Notice("new", f"warning {code}"),)))
    assert table.count("?]0;title??") == 4


def test_films_of_one_name_take_one_look_each(tmp_path, monkeypatch):
    looks, lexists = [], os.path.lexists
    monkeypatch.setattr(os.path, "lexists", lambda path: looks.append(path) or lexists(path))
    (tmp_path / "IM1-2.mask.png").write_bytes(b"earlier")
    folders = PictureFolders({PictureKind.MASK: tmp_path})
    saved = [folders.save(f"{number}/IM1", PictureKind.MASK, b"png").name for number in range(200)]
    assert saved[:3] == ["IM1.mask.png", "IM1-3.mask.png", "IM1-4.mask.png"]
    assert len(looks) == 201 == len(list(tmp_path.iterdir()))
    assert (tmp_path / "IM1-2.mask.png").read_bytes() == b"earlier"


def test_pictures_are_saved_on_a_drive_with_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    saved = PictureFolders({PictureKind.MASK: tmp_path}).save("IM1", PictureKind.MASK, b"png")
    assert (list(tmp_path.iterdir()), saved.read_bytes()) == ([saved], b"png")
