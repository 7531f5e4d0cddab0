"""The whole way on tiny made-up data: train, export, serve, screen."""

import shutil
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from lungate.client import Client
from lungate.errors import LungateError, ReleaseError
from lungate.imaging.decode import decode
from lungate.pipeline.preprocess import normalise
from lungate.releases.model import Input
from lungate.releases.repository import Repository
from lungate.results.film import PictureKind, Request
from lungate_export.building import Ensemble
from lungate_export.onnx.from_pytorch import check_parity
from lungate_training.data.films import load_films
from lungate_training.engine import checkpoint, trainer
from lungate_training.models.base import TrainingSet
from lungate_training.models.randgan.network import RandganConfig
from lungate_training.models.registry import make
from tests.kit import films, forms, phantoms
from tests.kit.processes import Service, free_port, lungate, run

CLASSES = ("mpox", "normal", "pneumonia")  # a disease that the code has never heard of
SMALL = ["model.backbone.weights=random", "model.size=64", "batch_size=16"]
TINY = {
    "lung-unet": [*SMALL, "model.backbone.name=test_resnet", "model.widths=8,8,8,8", "steps=200", "learning_rate=0.02"],
    "resnet18": [*SMALL, "model.backbone.name=test_resnet", "steps=80", "learning_rate=0.005"],
    "randgan-normal": ["model.size=32", "model.width=4", "batch_size=8", "steps=20"],
}


def train(name, manifest, runs, *more):
    return [
        "train",
        name,
        "--quick",
        "--data",
        manifest,
        "--out",
        runs / name,
        *(f"--set={setting}" for setting in (*TINY[name], *more)),
    ]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return phantoms.write_data(tmp_path_factory.mktemp("data"), labels=CLASSES)


@pytest.fixture(scope="module")
def runs(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name in TINY:
        lungate(*train(name, manifest, folder))
    return folder


@pytest.fixture(scope="module")
def repository(runs, manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    options = ["--data", manifest, "--repository", folder, "--name", "tiny", "--target-class", "mpox", "--int8"]
    lungate("export", *(runs / name for name in TINY), *options)
    return Repository(folder)


@pytest.fixture(scope="module")
def training_set(manifest, runs):
    return TrainingSet(
        [film for film in load_films(manifest) if film.split == "train"], CLASSES, (), runs / "lung-unet"
    )


def test_train_export_serve_screen(repository):
    rng = np.random.default_rng(1)
    with Service("serve", "--repository", repository.root) as service, Client(service.address) as client:
        sick, well = (
            [client.screen(forms.png(phantoms.chest(rng, label)[0])).scores for _ in range(8)] for label in CLASSES[:2]
        )
    assert tuple(sick[0].probabilities) == CLASSES
    assert (sick[0].target, sick[0].covid_probability) == ("mpox", None)
    assert np.median([scores.probability for scores in sick]) > max(scores.probability for scores in well)


def test_a_site_with_class_folders_and_no_masks_trains_behind_the_starters_segmenter(data, tmp_path, pipeline, film):
    for label in ("covid", "normal"):
        patients = {row["patient"]: row for row in films.rows(data, "all") if row["label"] == label}
        for number, row in enumerate(list(patients.values())[:40]):
            (folder := tmp_path / "films" / label / f"{label}{number}").mkdir(parents=True)
            (folder / "film").symlink_to(row["path"])
    lungate(*train("resnet18", tmp_path / "films", tmp_path, "steps=5"))
    lungate(
        "export", tmp_path / "resnet18", "--data", tmp_path / "films", "--repository", tmp_path / "ours", "--name", "a"
    )
    models = Repository(tmp_path / "ours").release().models
    assert (models.classes, models.segmenter.sha256) == (("covid", "normal"), pipeline.release.models.segmenter.sha256)
    (tmp_path / "film").write_bytes(film)
    assert '"screened"' in lungate("screen", "--json", tmp_path / "film", "--repository", tmp_path / "ours").stdout


def test_a_whole_film_classifier_joins_a_release_and_reads_the_film_at_its_own_size(repository, manifest, tmp_path):
    site = Repository(shutil.copytree(repository.root, tmp_path / "site"))
    settings = ["model.size=320", "model.learns=mpox,normal+pneumonia", "steps=4", "epochs=1", "batch_size=4"]
    lungate("train", "model-a", "--data", manifest, "--out", tmp_path / "run", *(f"--set={each}" for each in settings))
    options = ["--data", manifest, "--repository", site.root, "--target-class", "mpox"]
    lungate("export", tmp_path / "run", *options, "--from", "tiny", "--join", "--name", "joined")
    lungate("release", "promote", "joined", "--repository", site.root)

    (file := tmp_path / "film.png").write_bytes(forms.png(phantoms.chest(np.random.default_rng(5), "mpox", 700)[0]))
    with Service("serve", "--repository", site.root) as service, Client(service.address) as client:
        result = client.screen(Request(file.read_bytes(), pictures=tuple(PictureKind)))
    assert [member.name for member in result.scores.members] == ["resnet18", "model_a"]
    assert result.pictures.keys() == set(PictureKind)
    image = normalise(
        Input(reads="film", size=(320, 320), normalisation="tanh"),
        decode(file.read_bytes(), sizes=[(320, 320)]).resized[320, 320],
    )
    expected = checkpoint.load(tmp_path / "run")[0](torch.from_numpy(image[None]))[0][0].tolist()
    assert list(result.scores.members[1].logits.values()) == pytest.approx(expected, abs=1e-5)


def test_a_papers_segmenter_joins_a_release(repository, manifest, tmp_path):
    site = Repository(shutil.copytree(repository.root, tmp_path / "site"))
    settings = ["model.size=32", "model.widths=8,8", "steps=250", "learning_rate=0.02"]
    lungate("train", "unet", "--data", manifest, "--out", tmp_path / "run", *(f"--set={each}" for each in settings))
    options = ["--data", manifest, "--repository", site.root, "--target-class", "mpox"]
    lungate("export", tmp_path / "run", *options, "--from", "tiny", "--join", "--name", "joined")
    ours, theirs = (site.release(name).models for name in ("joined", "tiny"))
    assert (ours.segmenter.name, ours.classifiers[0].sha256) == ("unet", theirs.classifiers[0].sha256)


def test_checkpoints_record_their_recipe_and_only_training_films(runs, training_set, repository):
    record = checkpoint.read_record(runs / "randgan-normal")
    assert record.recipe == make("randgan-normal", True, TINY["randgan-normal"])
    assert record.films == {"local": {"normal": sum(film.label == "normal" for film in training_set.films)}}
    assert sum(repository.release().calibration.films["local"].values()) < 120 - len(training_set.films)


def test_the_repository_is_a_standard_triton_one(repository):
    for model in repository.release().models.files:
        config = (repository.root / model.name / "config.pbtxt").read_text()
        assert all(word in config for word in ("dynamic_batching", "model_warmup", 'backend: "onnxruntime"'))
        assert (repository.root / model.name / "1/model.onnx").is_file()


def test_a_graph_that_differs_from_pytorch_is_refused(runs, repository):
    model, _ = checkpoint.load(runs / "randgan-normal")
    file, images = (
        repository.model_file(repository.release().models.randgans["normal"]),
        np.zeros((2, 1, 32, 32), np.float32),
    )
    check_parity("gan", model, file, images)
    model.generator[-2].bias.data += 0.05
    with pytest.raises(ReleaseError, match="differs from PyTorch"):
        check_parity("gan", model, file, images)


def test_a_gan_of_the_target_cannot_join_a_release(runs):
    with pytest.raises(LungateError, match="none may learn normal"):
        Ensemble([runs / name for name in TINY], "normal", None)


@pytest.mark.parametrize("name", ["resnet18", "randgan-normal"])
def test_an_interrupted_run_resumes_to_the_same_weights(name, training_set, tmp_path, monkeypatch):
    recipe, save = make(name, True, [*TINY[name], "steps=20"]), trainer._save_state
    trainer.train(trainer.start(), recipe, training_set, tmp_path / "whole")

    def interrupt(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "_save_state", interrupt)
        trainer.train(trainer.start(), recipe, training_set, tmp_path / "broken", save_every=0)
    assert (tmp_path / "broken/step-10").exists()
    with pytest.raises(LungateError, match="differs in recipe"):
        trainer.train(trainer.start(), recipe.changed(["seed=1"]), training_set, tmp_path / "broken")
    trainer.train(trainer.start(), recipe, training_set, tmp_path / "broken")
    torch.testing.assert_close(
        *(safetensors.torch.load_file(tmp_path / run / checkpoint.FILE) for run in ("whole", "broken"))
    )


@pytest.mark.parametrize("name", ["resnet18", "randgan-normal"])
def test_two_processes_under_torchrun(name, manifest, runs, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    run(*launch, "-m", "lungate", *train(name, manifest, tmp_path, "steps=12"), "--segmenter", runs / "lung-unet")
    model, record = checkpoint.load(tmp_path / name)
    assert record.processes == 2
    assert all(weight.isfinite().all() for weight in model.parameters())


def test_the_anomaly_score_is_the_papers_and_the_search_lowers_it():
    torch.manual_seed(0)
    model, image = RandganConfig(label="normal", size=32, width=4).build(()).eval(), torch.rand(2, 1, 32, 32)
    likeness = model.generate(model.encoder(image))
    residual, features = (
        (a - b).abs().sum((1, 2, 3)) for a, b in ((image, likeness), (model.features(image), model.features(likeness)))
    )
    torch.testing.assert_close(model(image)[0][:, 0], 0.8 * residual + 0.2 * features)
    assert (model.search(image, 20) < model.search(image, 1)).all()


def test_missing_weights_stop_training_and_bad_settings_are_named(tmp_path):
    recipe = make("resnet18")
    with pytest.raises(LungateError, match="could not be loaded"):
        recipe.changed([f"model.backbone.weights={tmp_path / 'none.safetensors'}"]).model.build(
            CLASSES, pretrained=True
        )
    for setting, words in (("step=3", "no setting 'step'"), ("steps=many", "steps: Input should be")):
        with pytest.raises(LungateError, match=words):
            recipe.changed([setting])
