"""Training runs on tiny made-up data."""

import sys

import pytest
import torch

from lungate.errors import LungateError
from lungate_training.data.films import load_films
from lungate_training.data.training_set import TrainingSet
from lungate_training.engine import checkpoint
from lungate_training.engine.segmenters import open_segmenter
from lungate_training.models.randgan.config import RandganConfig
from lungate_training.models.registry import make_network, make_recipe
from tests.kit.phantoms import NEW_CLASSES
from tests.kit.processes import free_port, lungate, run
from tests.kit.training import TINY, read_curves, train_arguments


@pytest.fixture(scope="module")
def runs(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name in ("lung-unet", "randgan-normal"):
        lungate(*train_arguments(name, manifest, folder / name))
    return folder


@pytest.fixture(scope="module")
def training_set(manifest, runs):
    films = [film for film in load_films(manifest) if film.split == "train"]
    return TrainingSet(films, NEW_CLASSES, open_segmenter(runs / "lung-unet"))


def test_checkpoints_record_their_recipe_and_only_training_films(runs, training_set):
    record = checkpoint.read_record(runs / "randgan-normal")
    assert record.recipe == make_recipe("randgan-normal", True, TINY["randgan-normal"])
    assert record.films == {"local": {"normal": sum(film.label == "normal" for film in training_set.films)}}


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
    arguments = train_arguments(name, manifest, tmp_path, "steps=12")
    run(*launch, "-m", "lungate", *arguments, "--segmenter", runs / "lung-unet")
    model, record = checkpoint.load(tmp_path)
    assert ["validation/loss" in point for point in read_curves(tmp_path)] == [False, True]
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
        make_network(config, NEW_CLASSES, pretrained=True)
    for setting, words in (("step=3", "no setting 'step'"), ("steps=many", "steps: Input should be")):
        with pytest.raises(LungateError, match=words):
            recipe.changed([setting])
