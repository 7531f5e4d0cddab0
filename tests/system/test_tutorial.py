"""The manual: the tutorial's commands, as a newcomer would type them, and every link."""

import os
import re
import shutil

import pytest

from lungate.releases.repository import Repository
from tests.kit import films
from tests.kit.needs import need
from tests.kit.processes import ROOT, listens, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_tutorial_runs_from_install_to_a_promoted_release(data, tmp_path):
    need(not listens(50051) and not listens(9464), "the gateway's default ports to be free")
    checkout = tmp_path / "lungate"
    checkout.mkdir()
    for name in ("core", "training", "export", "gateway", "model_repository"):
        shutil.copytree(ROOT / name, checkout / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    adults = [row for row in films.rows(data) if row["age_group"] != "child"]
    rows = [row for label in ("covid", "normal") for row in [each for each in adults if each["label"] == label][:62]]
    # Under new ids, they fall into every split, though the starter learned from none.
    own = [{"path": row["path"], "label": row["label"], "patient": f"ours {row['patient']}"} for row in rows]
    manifest = films.write_manifest(tmp_path / "films.csv", own)

    as_shell = {"sh": "{}", "python": "python - <<'END'\n{}END\n", "csv": f"cp {manifest} films.csv\n"}
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE | re.DOTALL)
    script = "set -e\ntrap 'kill $(jobs -p) 2> /dev/null; wait' EXIT\n"
    script += "".join(as_shell[language].format(code) for language, code in blocks)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    printed = run("bash", "-c", script + "wait\ntrap - EXIT", cwd=checkout, env=environment).stdout
    shutil.rmtree(checkout)

    site = Repository(tmp_path / "tutorial/models")
    assert "live: ours-2" in printed
    assert "Release ours-1" in printed
    assert site.deployment().live == "ours-1"
    assert site.release("ours-2").calibrations["covid"].prevalence == 0.02
    assert (tmp_path / "tutorial/pictures/film.dcm.overlay.png").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], anchor
