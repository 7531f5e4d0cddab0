"""Which films `lungate train` learns from, and what it says of the others."""

import csv

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from lungate.errors import LungateError
from lungate_training.commands import train
from lungate_training.data.films import load_films
from lungate_training.data.inputs import ModelInputs
from lungate_training.engine import checkpoint
from lungate_training.engine.segmenters import open_segmenter, usual_segmenter
from tests.kit import phantoms

TINY = ["model.backbone.name=model-a", "model.size=32", "steps=2", "batch_size=4"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return phantoms.write_data(tmp_path_factory.mktemp("data"), patients=12).parent


def write(folder, *lines):
    """Six normal and six pneumonia films to train on, on lines 2 to 13, and then these lines."""
    usual = [f"{label}{at}.png,{label},home,train" for label in ("normal", "pneumonia") for at in range(6)]
    (folder / "films.csv").write_text("\n".join(["path,label,source,split", *usual, *lines]))
    return folder / "films.csv"


def run(name, manifest, out, *settings, options=()):
    arguments = [name, "--data", manifest, "--out", out, *options, *(f"--set={each}" for each in (*TINY, *settings))]
    CliRunner().invoke(train.command, list(map(str, arguments)), catch_exceptions=False)
    return checkpoint.read_record(out)


def left_out(run):
    with (run / "left-out.csv").open() as file:
        return {row["where"]: row["reason"] for row in csv.DictReader(file)}


def test_a_run_says_which_films_it_left_out_and_why(folder, tmp_path, caplog):
    Image.open(folder / "normal6.png").save(folder / "copy.jpg", quality=95)
    lines = ["copy.jpg,normal,home,train", "normal6.png,normal,home,test", "normal7.png,normal,far,train"]
    manifest = write(folder, *lines, "pneumonia7.png,pneumonia,ward,train")
    record = run("mobilenet", manifest, tmp_path, "without_sources=far")
    assert record.films == {"home": {"normal": 6, "pneumonia": 6}}
    assert left_out(tmp_path) == {
        "line 14": "a held-out film is a near-duplicate",
        "line 16": "the source is in without_sources",
        "line 17": "the source has only one class to learn",
    }
    assert all(f"because {reason}: {where}" in caplog.text for where, reason in left_out(tmp_path).items())


def test_fingerprints_are_of_the_films_that_a_run_and_its_start_learned_from(folder, tmp_path):
    manifest = write(folder, "normal7.png,normal,home,test", "normal8.png,normal,far,train")
    fingerprints = [film.fingerprint for film in load_films(manifest)]
    first = run("mobilenet", manifest, tmp_path / "first", "patience=1")
    assert set(first.fingerprints) == set(fingerprints[:12])
    more = write(folder, "normal8.png,normal,far,train", "pneumonia8.png,pneumonia,far,train")
    second = run("mobilenet", more, tmp_path / "second", "sources=far", options=["--init", tmp_path / "first"])
    assert set(second.fingerprints) == {film.fingerprint for film in load_films(more)}


@pytest.mark.parametrize(("label", "why"), [("Pending", "is no diagnosis"), ("pnuemonia", "looks like a misspelling")])
def test_a_stray_label_does_not_become_a_class(folder, tmp_path, label, why):
    manifest = write(folder, *(f"covid{at}.png,{label},home,train" for at in range(6)))
    with pytest.raises(LungateError, match=rf"'{label.lower()}' \(first on line 14\) {why}"):
        run("mobilenet", manifest, tmp_path)
    assert run("mobilenet", manifest, tmp_path, "classes=Normal,pneumonia").classes == ("normal", "pneumonia")
    assert left_out(tmp_path) == {f"line {line}": "the label is not in classes" for line in range(14, 20)}


def test_a_new_disease_needs_only_its_label(folder, tmp_path):
    manifest = write(folder, *(f"covid{at}.png,mpox,home,train" for at in range(6)))
    assert run("mobilenet", manifest, tmp_path).outputs["logits"].labels == ("mpox", "normal", "pneumonia")


def test_findings_are_learned_from_the_cells_that_are_known(folder, tmp_path):
    """Most films with blots have a blank there, which would teach the opposite if it counted as a no."""
    lines = [f"normal{at}.png,0,1,0,a,train" for at in range(6)]
    lines += [f"covid{at}.png,{1 if at < 4 else ''},0,0,b,train" for at in range(11)] + ["covid11.png,,,,b,train"]
    (manifest := folder / "findings.csv").write_text("\n".join(["path,Blots,Clear Lungs,Hernia,note,split", *lines]))
    record = run("findings", manifest, tmp_path, "steps=120", "batch_size=8", "learning_rate=0.02")
    assert {name: output.role for name, output in record.outputs.items()} == {
        "finding_logits": "finding_logits",
        "activation": "activation_map",
        "features": "features",
    }
    assert record.outputs["finding_logits"].labels == ("blots", "clear_lungs")
    assert left_out(tmp_path) == {"line 19": "none of the findings is known"}

    segmenter = open_segmenter(usual_segmenter(record.recipe, tmp_path))
    images = ModelInputs(load_films(manifest, findings=["blots"]), record.recipe.model.input, segmenter)
    logits = checkpoint.load(tmp_path)[0](torch.from_numpy(np.stack(list(images))))[0]
    assert (logits[:6].mean(0) > 0).tolist() == [False, True]
    assert (logits[10:].mean(0) > 0).tolist() == [True, False]
    with pytest.raises(LungateError, match="with and without hernia, mass"):
        run("findings", manifest, tmp_path / "other", "model.findings=blots,hernia,mass")
