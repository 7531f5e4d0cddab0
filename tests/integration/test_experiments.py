"""The papers' figures against their own tables, and each experiment the whole way on made-up films."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from lungate.errors import LungateError
from lungate_training.commands import experiment, synthesise, train
from lungate_training.data.films import load_films
from lungate_training.data.synthetic import load_synthetic
from lungate_training.engine import checkpoint
from lungate_training.evaluation.bootstrap import Bootstrap
from lungate_training.experiments import four_cnns, rates
from lungate_training.experiments.randgan import balanced_auc
from tests.kit import phantoms

TINY = ["*:steps=2", "*:batch_size=2", "*:model.size=32", "model-?:epochs=1", "*gan-[npu]*:model.width=4"]
TINY += ["cyclegan-unet-128:model.size=128"]
for name in (*four_cnns.ACCURACY, "whole-film", "densenet161", "vgg16-*"):
    TINY += [f"{name}:model.backbone.name=model-a", f"{name}:model.keep_dense=false"]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    file = phantoms.write_data(tmp_path_factory.mktemp("data"), patients=30)
    header, *rows = csv.reader(file.read_text().splitlines())
    sources = ["montgomery", "far", "home", "home", "home"]
    with file.open("w", newline="") as out:
        csv.writer(out).writerow([*header, "source", "split"])
        for at, row in enumerate(rows):
            csv.writer(out).writerow([*row, sources[at % 5], "test" if at % 30 < 5 else "train"])
    return file


def call(module, *arguments):
    return CliRunner().invoke(module.command, [*map(str, arguments)], catch_exceptions=False).stdout


def test_four_cnns_table_2_follows_from_its_table_3():
    squeezenet, densenet = (rates.averaged(np.array(matrix)) for matrix in ([[105, 3], [0, 299]], [[102, 6], [1, 298]]))
    assert list(squeezenet.values()) == pytest.approx([0.992, 0.994, 0.985, 0.991], abs=0.002)
    assert list(densenet.values()) == pytest.approx([0.983, 0.985, 0.969, 0.978], abs=0.002)


def test_database_bias_balanced_accuracy_and_binary_views():
    truth = np.repeat([0, 1, 2], [1228, 100, 1709])
    called = np.repeat([0, 1, 1, 2, 2, 0], [1137, 91, 69, 31, 1558, 151])
    assert Bootstrap(["one patient"] * len(truth)).balanced_accuracy(truth, called, 3)[0] == pytest.approx(
        0.841, abs=0.002
    )
    finding = rates.binary_view(np.array([[91, 9], [8.55, 91.45]]), [1])
    assert list(finding.values()) == pytest.approx([0.910, 0.911, 0.086, 0.910, 0.910, 0.910, 0.820], abs=0.005)
    # Its text gives this view a sensitivity of 98.5%, but its table 8 gives 80%.
    covid = rates.binary_view(np.array([[80, 15, 5], [2, 90, 8], [0.5, 9.5, 90]]), [0])
    assert list(covid.values()) == pytest.approx([0.984, 0.894, 0.168, 0.987, 0.80, 0.889, 0.787], abs=0.001)


def test_folds_are_stratified_test_each_film_once_and_keep_patients_together(manifest):
    films = [film for film in load_films(manifest) if film.label != "normal"]
    films = [replace(film, patient=f"{film.label}{at // 3}") for at, film in enumerate(films)]
    folds = list(four_cnns.folds(films))
    assert sorted(film.where for _, tested in folds for film in tested) == sorted(film.where for film in films)
    for learned, tested in folds:
        assert [film.label for film in tested].count("covid") == len(tested) / 2 == 3
        assert not {film.group for film in learned} & {film.group for film in tested}


def test_a_balanced_set_has_as_many_normal_as_pneumonia_films(manifest):
    films = load_films(manifest)[20:]  # ten normal films, thirty with pneumonia
    films = [film for at, film in enumerate(films) if film.label != "covid" or at % 3 == 0]
    assert balanced_auc(films, np.array([{"normal": 0, "covid": 1}.get(film.label, 2) for film in films]), 0) == 0.5


@pytest.mark.parametrize("paper", experiment.PAPERS)
def test_an_experiment_learns_from_no_unseen_source_and_no_test_film(paper, manifest, tmp_path, monkeypatch):
    learned, real = [], train.trainer.train

    def watched(accelerator, recipe, training_set, run, **more):
        learned.extend(training_set.films)
        real(accelerator, recipe, training_set, run, **more)

    monkeypatch.setattr(train.trainer, "train", watched)
    options = ["--data", manifest, "--quick", "--unseen", "far", "--out", tmp_path]
    printed = call(experiment, paper, *options, *(f"--set={setting}" for setting in TINY))
    assert printed.strip() == (tmp_path / "figures.md").read_text().strip()
    assert all(words in printed for words in ("Paper", "Here", "Unseen AUC"))
    assert "nan" not in printed
    held = {film.group for film in load_films(manifest) if film.split == "test" or film.source == "far"}
    assert learned
    assert not held & {film.group for film in learned}


def test_synthetic_films_are_marked_and_only_ever_trained_on(manifest, tmp_path):
    tiny, made = ["--data", manifest, "--quick", "--set=steps=2", "--set=model.size=32"], tmp_path / "made"
    call(train, "cyclegan-resnet-6", *tiny, "--out", tmp_path / "gan")
    assert "Wrote 50 synthetic" in call(synthesise, tmp_path / "gan", "--data", manifest, "--out", made)
    assert all("Synthetic" in Image.open(file).text["Comment"] for file in made.glob("*/*"))
    written = {file: file.stat().st_mtime_ns for file in made.glob("*/*")}
    call(synthesise, tmp_path / "gan", "--data", manifest, "--out", made)
    assert {file: file.stat().st_mtime_ns for file in made.glob("*/*")} == written
    with pytest.raises(LungateError, match="it is synthetic"):
        load_films(made)  # as evaluate, audit, calibrate and export do
    with pytest.raises(LungateError, match="no film in"):
        load_synthetic(made, [film for film in load_films(manifest) if film.split == "test"])
    call(train, "model-a", *tiny, "--out", tmp_path / "run", "--synthetic", made, "--set=without_sources=far")
    assert checkpoint.read_record(tmp_path / "run").films["synthetic"] == {"covid": 20, "normal": 20}
    assert (tmp_path / "run/left-out.csv").read_text().count("the real film behind it is not trained on") == 10
