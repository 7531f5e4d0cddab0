"""The whole way on tiny made-up data: train, export, serve, screen."""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from lungate import PictureKind, Request, Screener
from lungate.client import Client
from lungate.errors import ReleaseError
from lungate.imaging.decode import decode
from lungate.pipeline.preprocess import normalise
from lungate.releases.provenance import code_version
from lungate.releases.repository import Repository
from lungate_export.onnx.from_pytorch import check_parity
from lungate_training.engine import checkpoint
from tests.kit import films, forms, phantoms
from tests.kit.phantoms import NEW_CLASSES
from tests.kit.processes import ROOT, Service, lungate
from tests.kit.training import TINY, train_arguments

STEPS = {"lung-unet": 200, "resnet18": 80, "randgan-normal": 20}  # enough to learn the phantoms


def train(recipe, manifest, out, *settings):
    lungate(*train_arguments(recipe, manifest, out, *settings))
    return out


@pytest.fixture(scope="module")
def runs(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return {name: train(name, manifest, folder / name, f"steps={steps}") for name, steps in STEPS.items()}


@pytest.fixture(scope="module")
def repository(runs, manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    options = ["--data", manifest, "--repository", folder, "--name", "tiny", "--target-class", "mpox", "--int8"]
    lungate("export", *runs.values(), *options)
    return Repository(folder)


@pytest.fixture
def join(repository, manifest, tmp_path):
    """Joins a run to a copy of the tiny release, and makes that live."""

    def join(run, data=manifest, *options):
        site = Repository(shutil.copytree(repository.root, tmp_path / "site"))
        joining = ["--repository", site.root, "--from", "tiny", "--join", "--name", "joined"]
        lungate("export", run, "--data", data, *joining, *options)
        lungate("release", "promote", "joined", "--repository", site.root)
        return site

    return join


def test_train_export_serve_screen(repository):
    rng = np.random.default_rng(1)
    with Service("serve", "--repository", repository.root) as service, Client(service.address) as client:
        sick, well = (
            [client.screen(forms.png(phantoms.chest(rng, label)[0])).scores for _ in range(8)]
            for label in NEW_CLASSES[:2]
        )
    assert tuple(sick[0].probabilities) == NEW_CLASSES
    assert (sick[0].target, sick[0].covid_probability) == ("mpox", None)
    assert np.median([scores.probability for scores in sick]) > max(scores.probability for scores in well)


def test_a_release_knows_the_films_that_it_learned_from(repository, manifest):
    found = json.loads(lungate("evaluate", "--data", manifest, "--repository", repository.root, "--json").stdout)
    tested = json.loads(
        lungate("evaluate", "--data", manifest, "--repository", repository.root, "--json", "--split", "test").stdout
    )
    assert found["all"] == tested["all"]
    assert found["left_out"]["trained_on"] + found["films"] == 120


def test_a_release_says_how_each_model_was_trained(repository, runs):
    release = repository.release()
    assert release.code_version == code_version()
    for model, run in zip(release.models, runs.values(), strict=True):
        record, training = checkpoint.read_record(run), model.provenance.training
        assert model.provenance.source_checksum == checkpoint.checksum_of(run)
        assert training.recipe | {"seed": training.seed} == record.recipe.model_dump(mode="json")
        assert (training.data_digest, training.code_versions) == (record.data_digest, (code_version(),))
    segmenter, classifier, _ = (model.provenance for model in release.models)
    assert classifier.training.segmenter_checksum == segmenter.source_checksum
    card = lungate("release", "card", "tiny", "--repository", repository.root).stdout
    assert "not recorded" not in card
    for fact in (classifier.training.data_digest, code_version(), '"learning_rate": 0.005', "this release's lung_unet"):
        assert fact in card


def test_a_release_holds_no_patient_and_no_path(join, runs, manifest, tmp_path):
    safetensors.torch.save_file(
        timm.create_model("test_resnet").state_dict(), weights := tmp_path / "secret.safetensors"
    )
    settings = ["steps=80", f"model.backbone.weights={weights}", "seed=7"]
    site = join(train("resnet18", manifest, runs["resnet18"].with_name("pretrained"), *settings))
    *borrowed, new = site.release().models
    assert (new.provenance.training.seed, new.provenance.training.recipe["model"]["backbone"]["weights"]) == (
        7,
        "a local file",
    )
    assert [model.provenance for model in borrowed] == [model.provenance for model in site.release("tiny").models]
    private = ["mpox0.png", '"mpox0', "secret", str(tmp_path.parent), str(ROOT), sys.prefix]
    for file in filter(Path.is_file, site.root.rglob("*")):
        assert [text for text in private if text.encode() in file.read_bytes()] == [], file


def test_a_site_with_class_folders_and_no_masks_trains_behind_the_starters_segmenter(data, tmp_path, pipeline, film):
    for label in ("covid", "normal"):
        patients = {
            row["patient"]: row
            for row in films.rows(data, table="full.csv")
            if row["label"] == label and row["age_group"] != "child"
        }
        for number, row in enumerate(list(patients.values())[:70]):
            (folder := tmp_path / "films" / label / f"{label}{number}").mkdir(parents=True)
            (folder / "film").symlink_to(row["path"])
    run = train("resnet18", tmp_path / "films", tmp_path / "run", "steps=5")
    lungate("export", run, "--data", tmp_path / "films", "--repository", tmp_path / "ours", "--name", "a")
    ours = Repository(tmp_path / "ours").release()
    assert (ours.heads.classes.names, ours.segmenter.sha256) == (("covid", "normal"), pipeline.release.segmenter.sha256)
    with Screener(tmp_path / "ours") as screener:
        assert screener.screen(film).outcome == "screened"


def test_a_whole_film_classifier_joins_a_release_and_reads_the_film_at_its_own_size(join, manifest, tmp_path):
    settings = ["model.size=320", "model.learns=mpox,normal+pneumonia", "steps=4", "epochs=1", "batch_size=4"]
    site = join(run := train("model-a", manifest, tmp_path / "run", *settings))
    file = forms.png(phantoms.chest(np.random.default_rng(5), "mpox", 700)[0])
    with Service("serve", "--repository", site.root) as service, Client(service.address) as client:
        result = client.screen(Request(file, pictures=tuple(PictureKind)))
    assert [member.name for member in result.scores.members] == ["resnet18", "model_a"]
    assert result.pictures.keys() == set(PictureKind) - {PictureKind.OPACITY_MASK}
    model, record = checkpoint.load(run)
    image = normalise(record.recipe.model.input, decode(file, sizes=[(320, 320)]).resized[320, 320])
    expected = model(torch.from_numpy(image[None]))[0][0].tolist()
    assert list(result.scores.members[1].logits.values()) == pytest.approx(expected, abs=1e-5)


def test_a_papers_segmenter_joins_a_release(join, manifest, tmp_path):
    settings = ["model.size=32", "model.widths=8,8", "steps=250", "learning_rate=0.02"]
    site = join(train("unet", manifest, tmp_path / "run", *settings))
    assert site.release().segmenter.name == "unet"
    assert site.release("tiny").models[1].sha256 in [model.sha256 for model in site.release().models]


def test_findings_are_trained_from_columns_and_join_without_moving_the_target(join, runs, manifest, tmp_path):
    rows = list(csv.DictReader(manifest.read_text().splitlines()))
    columns = [
        {
            "path": row["path"],
            "patient": row["patient"],
            "Blots": int(row["label"] != "normal"),
            "Rare": int(number < 2),
        }
        for number, row in enumerate(rows)
    ]
    data = films.write_manifest(manifest.with_name("findings.csv"), columns)
    site = join(train("findings", data, runs["lung-unet"].with_name("findings"), *TINY["resnet18"], "steps=80"), data)
    sick, well = (phantoms.chest(np.random.default_rng(3), label)[0] for label in ("mpox", "normal"))
    with Screener(site.root) as joined, Screener(site.root, "tiny") as before:
        result = joined.screen(sick, pictures=["activation"])
        findings = {name.lower(): finding for name, finding in result.findings.items()}
        assert (
            findings["blots"].probability > max(each.probability for each in joined.screen(well).findings.values()) / 2
        )
        assert findings["blots"].probability >= findings["blots"].threshold
        assert findings["rare"].decision == "indeterminate"
        assert "decides nothing for rare" in result.scores.limits[-1]
        assert result.scores.probability == before.screen(sick).scores.probability
        assert result.pictures.keys() == {"activation"}


def test_opacity_is_trained_joined_served_with_its_sides_and_measured(join, repository, tmp_path):
    data, run = phantoms.write_opacity_data(tmp_path), tmp_path / "run"
    settings = [f"--set={each}" for each in (*TINY["resnet18"], "steps=120")]
    segmenter = repository.model_file(repository.release().segmenter)
    lungate("train", "opacity", "--data", data, "--out", run, "--segmenter", segmenter, *settings)
    site, rng = join(run, data, "--sensitivity=0.99"), np.random.default_rng(4)
    with Screener(site.root) as screener:
        right, left, clear = (
            screener.screen(phantoms.opaque_chest(rng, *extents)[0], pictures=list(PictureKind))
            for extents in ((3, 1), (1, 3), (0, 0))
        )
    assert right.extent.right > right.extent.left + 0.5
    assert left.extent.left > left.extent.right + 0.5
    assert clear.extent.total == 0
    assert right.pictures.keys() == set(PictureKind)
    assert any("not mirrored" in limit for limit in right.scores.limits)

    lungate("audit", "--data", data, "--repository", site.root, "--out", tmp_path / "audit.html")
    found = json.loads((tmp_path / "audit.json").read_text())["opacity"]
    # So short a run moves with float rounding, and 21 films give a wide interval. It must be clear of chance.
    assert found["extent"]["local"]["correlation"]["low"] > 0
    assert found["map"]["local"]["peak_in_a_box"]["value"] > 0.7
    assert "local: mean error" in (tmp_path / "audit.html").read_text()


def test_the_repository_is_a_standard_triton_one(repository):
    for model in repository.release().models:
        config = (repository.root / model.name / "config.pbtxt").read_text()
        assert all(word in config for word in ("dynamic_batching", "model_warmup", 'backend: "onnxruntime"'))
        assert (repository.root / model.name / "1/model.onnx").is_file()


def test_a_graph_that_differs_from_pytorch_is_refused(runs, repository):
    model, _ = checkpoint.load(runs["randgan-normal"])
    file, images = repository.model_file(repository.release().models[-1]), np.zeros((2, 1, 32, 32), np.float32)
    check_parity("gan", model, file, images)
    model.generator[-2].bias.data += 0.05
    with pytest.raises(ReleaseError, match="differs from PyTorch"):
        check_parity("gan", model, file, images)


def test_a_gan_of_the_target_cannot_join_a_release(runs, manifest, tmp_path):
    options = ["--data", manifest, "--repository", tmp_path, "--name", "a", "--target-class", "normal"]
    assert "none may learn normal" in lungate("export", *runs.values(), *options, ok=False).stderr
