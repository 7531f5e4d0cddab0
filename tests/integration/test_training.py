"""Training runs on tiny made-up data."""

import sys

import pytest
import safetensors.torch
import torch

from lungate.errors import LungateError
from lungate_training.data.films import load_films
from lungate_training.data.training_set import TrainingSet
from lungate_training.engine import checkpoint, trainer
from lungate_training.engine.runs import save_state
from lungate_training.engine.segmenters import open_segmenter
from lungate_training.models.randgan.config import RandganConfig
from lungate_training.models.registry import make_network, make_recipe
from tests.kit import phantoms
from tests.kit.processes import free_port, lungate, run

CLASSES = ("mpox", "normal", "pneumonia")  # a disease that the code has never heard of
SMALL = ["model.backbone.weights=random", "model.size=64", "batch_size=16"]
TINY = {
    "lung-unet": [*SMALL, "model.backbone.name=test_resnet", "model.widths=8,8,8,8", "steps=40", "learning_rate=0.02"],
    "resnet18": [*SMALL, "model.backbone.name=test_resnet", "steps=20", "learning_rate=0.005"],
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
    for name in ("lung-unet", "randgan-normal"):
        lungate(*train(name, manifest, folder))
    return folder


@pytest.fixture(scope="module")
def training_set(manifest, runs):
    films = [film for film in load_films(manifest) if film.split == "train"]
    return TrainingSet(films, CLASSES, open_segmenter(runs / "lung-unet"))


def test_checkpoints_record_their_recipe_and_only_training_films(runs, training_set):
    record = checkpoint.read_record(runs / "randgan-normal")
    assert record.recipe == make_recipe("randgan-normal", True, TINY["randgan-normal"])
    assert record.films == {"local": {"normal": sum(film.label == "normal" for film in training_set.films)}}


@pytest.mark.parametrize("name", ["resnet18", "randgan-normal"])
def test_an_interrupted_run_resumes_to_the_same_weights(name, training_set, tmp_path, monkeypatch):
    recipe = make_recipe(name, True, [*TINY[name], "steps=20"])
    trainer.train(trainer.start(), recipe, training_set, tmp_path / "whole")

    def interrupt(*arguments):
        save_state(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer.runs, "save_state", interrupt)
        patch.setattr(trainer, "SAVE_EVERY", 0)
        trainer.train(trainer.start(), recipe, training_set, tmp_path / "broken")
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
    model, image = make_network(RandganConfig(label="normal", size=32, width=4), ()).eval(), torch.rand(2, 1, 32, 32)
    likeness = model.generate(model.encoder(image))
    residual, features = (
        (a - b).abs().sum((1, 2, 3)) for a, b in ((image, likeness), (model.features(image), model.features(likeness)))
    )
    torch.testing.assert_close(model(image)[0][:, 0], 0.8 * residual + 0.2 * features)
    assert (model.search(image, 20) < model.search(image, 1)).all()


def test_missing_weights_stop_training_and_bad_settings_are_named(tmp_path):
    recipe = make_recipe("resnet18")
    with pytest.raises(LungateError, match="could not be loaded"):
        config = recipe.changed([f"model.backbone.weights={tmp_path / 'none.safetensors'}"]).model
        make_network(config, CLASSES, pretrained=True)
    for setting, words in (("step=3", "no setting 'step'"), ("steps=many", "steps: Input should be")):
        with pytest.raises(LungateError, match=words):
            recipe.changed([setting])
