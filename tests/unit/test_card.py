"""Model cards, read back with a Markdown parser."""

import html

from click.testing import CliRunner
from hypothesis import example, given, strategies
from markdown_it import MarkdownIt

from lungate.cli import lungate
from lungate.releases.card import model_card
from lungate.releases.provenance import Provenance
from lungate.releases.repository import Repository
from tests.kit.processes import ROOT

FORMAT_1 = Repository(ROOT / "tests/stored/repository-1")
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def with_first_model(**changes):
    release = FORMAT_1.release()
    return release.model_copy(update={"models": (release.models[0].model_copy(update=changes), *release.models[1:])})


def test_the_card_of_a_format_1_release_says_what_is_not_recorded():
    release = FORMAT_1.release()
    card = model_card(release)
    for fact in ("Recipe", "Seed", "Data digest"):
        assert card.count(f"**{fact}:** not recorded") == len(release.models)
    assert card.count("**Code version:** not recorded") == len(release.models) + 1
    assert card.count("Which films it learned from is not recorded.") == len(release.models)
    assert all(model.sha256 in card for model in release.models)
    assert f"| {release.quality['auc']:.3f}" in card


def test_the_card_says_when_lungate_did_not_train_a_model():
    card = model_card(with_first_model(provenance=Provenance(source_checksum="f00d")))
    assert "**Exported from:** `f00d`" in card
    assert card.count("Lungate did not train it") == 1


def test_the_command_needs_no_repository_for_the_starter(pipeline, tmp_path, monkeypatch):
    monkeypatch.delenv("LUNGATE_SERVE_REPOSITORY", raising=False)
    shown = CliRunner().invoke(lungate, ["release", "card"]).stdout
    CliRunner().invoke(lungate, ["release", "card", pipeline.release.name, "--out", str(tmp_path / "card.md")])
    assert shown == (tmp_path / "card.md").read_text()
    assert all(limit in shown for limit in pipeline.release.limits)


@given(strategies.text("ab_*`[]()<>|&~!#\\;", min_size=1, max_size=12))
@example("<img src=x onerror=alert(1)>")
@example("![a](http://b)")
def test_a_sources_name_stays_text(source):
    page = MARKDOWN.render(model_card(with_first_model(films={source: {"normal": 12345}})))
    assert f"<td>{html.escape(source)}</td>\n<td>12345</td>" in page
