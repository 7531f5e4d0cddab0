"""`lungate train --init starter`, with a site's few films."""

import json

import pytest

from lungate import Screener
from lungate.releases.repository import locate, same_segmenter, starter
from lungate_training.engine import checkpoint
from lungate_training.models.registry import make_recipe
from tests.kit import films
from tests.kit.processes import ROOT, lungate

SHORT = "--init", "starter", "--set", "steps=3", "--set", "batch_size=8"


@pytest.fixture(scope="module")
def manifest(data, tmp_path_factory):
    """It has no extents and no boxes."""
    rows = [row for row in films.rows(data) if row["source"] == "nih_rsna" and row["label"] != "other"]
    rows = [row for label in ("normal", "pneumonia") for row in [each for each in rows if each["label"] == label][:24]]
    own = [
        {
            "path": row["path"],
            "label": row["label"],
            "patient": number,
            "split": ("train", "validation")[number % 2],
            "lung_opacity": int(row["label"] == "pneumonia"),
        }
        for number, row in enumerate(rows, 1)
    ]
    return films.write_manifest(tmp_path_factory.mktemp("site") / "films.csv", own)


@pytest.mark.parametrize("name", ["opacity", "classifier"])
def test_the_starters_checkpoints_have_the_networks_of_its_recipes(name):
    shipped, recipe = checkpoint.load(starter() / f"{name}.safetensors")[1].recipe, make_recipe(name, True)
    assert (shipped.name, shipped.model.backbone, shipped.model.input) == (
        name,
        recipe.model.backbone,
        recipe.model.input,
    )
    assert shipped.for_int8


def test_opacity_is_fine_tuned_without_extents_and_still_gives_them(manifest, data, tmp_path):
    lungate("train", "opacity", "--data", manifest, "--out", tmp_path / "run", *SHORT)
    lungate("export", tmp_path / "run", "--data", manifest, "--repository", tmp_path / "ours", "--name", "tuned")
    paths = [row["path"] for row in films.rows(data) if row["source"] == "hannover"][:10]
    with Screener(tmp_path / "ours") as tuned, Screener() as original:
        totals = [(tuned.screen(path).extent.total, original.screen(path).extent.total) for path in paths]
    gaps = [abs(ours - theirs) for ours, theirs in totals if ours and theirs]
    assert len(gaps) >= 4
    assert max(gaps) < 1.5


def test_the_classifier_is_fine_tuned_for_other_classes(manifest, tmp_path):
    lungate("train", "classifier", "--data", manifest, "--out", tmp_path, *SHORT)
    record = checkpoint.read_record(tmp_path)
    assert (record.classes, record.init_checksum) == (
        ("normal", "pneumonia"),
        checkpoint.checksum_of(starter() / "classifier.safetensors"),
    )


def test_a_run_behind_the_first_starters_segmenter_may_use_the_present_one():
    first = json.loads((ROOT / "tests/stored/release-1.release.json").read_text())["models"]["segmenter"]["sha256"]
    present = locate(None, None)[1].segmenter.sha256
    assert (same_segmenter(first, present), same_segmenter(present, first)) == (True, True)
    assert not same_segmenter("a site's own", present)


def test_a_recipe_that_the_starter_lacks_is_named(manifest):
    assert "classifier, opacity" in lungate("train", "alexnet", "--data", manifest, *SHORT, ok=False).stderr
