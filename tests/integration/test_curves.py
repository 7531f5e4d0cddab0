"""A run's loss and validation curves."""

import csv
import math
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from lungate_training.data.films import load_films, split_of
from lungate_training.engine import checkpoint, trainer, validation
from lungate_training.engine.segmenters import open_segmenter, usual_segmenter
from lungate_training.engine.selection import training_set
from lungate_training.models.registry import make_recipe
from tests.kit import films
from tests.kit.training import TINY, interrupted_at, read_curves, train_here


def test_the_curves_show_learning_on_unseen_patients(manifest, tmp_path):
    train_here("resnet18", manifest, tmp_path, "steps=105", "model.marks=0")
    points = read_curves(tmp_path)
    assert [point["step"] for point in points] == [*range(10, 101, 10), 105]
    assert [point["step"] for point in points if "validation/loss" in point] == [50, 100, 105]
    assert points[-1]["learning_rate"] < 0.0001 < points[0]["learning_rate"] <= 0.005
    assert points[-1]["train/loss"] < points[0]["train/loss"]
    assert points[-1]["validation/loss"] < 0.8 * math.log(3)  # guessing gives log(3)


@pytest.mark.parametrize("name", ["resnet18", "randgan-normal"])
def test_neither_validation_nor_an_interruption_changes_the_weights_or_the_curves(name, manifest, tmp_path):
    with interrupted_at(25):
        train_here(name, manifest, tmp_path / "broken", "steps=60", status=1)
    assert [point["step"] for point in read_curves(tmp_path / "broken")] == [10, 20]
    assert (tmp_path / "broken/step-10").exists()
    assert "differs in recipe" in train_here(name, manifest, tmp_path / "broken", "steps=60", "seed=1", status=1)
    train_here(name, manifest, tmp_path / "broken", "steps=60")

    recipe = make_recipe(name, True, [*TINY[name], "steps=60"])
    data = training_set(recipe, load_films(manifest), open_segmenter(usual_segmenter(recipe, tmp_path)))
    trainer.train(trainer.start(), recipe, data, tmp_path / "whole")
    weights = (safetensors.torch.load_file(tmp_path / run / checkpoint.FILE) for run in ("whole", "broken"))
    torch.testing.assert_close(*weights)
    points = read_curves(tmp_path / "broken")
    assert "validation/loss" in points[-2]
    for resumed, unbroken in zip(points, read_curves(tmp_path / "whole"), strict=True):
        assert {column: resumed[column] for column in unbroken} == pytest.approx(unbroken, rel=1e-4)


def test_validation_sees_no_test_film_no_learned_patient_and_no_source_that_was_left_out(manifest, monkeypatch):
    recipe = make_recipe("resnet18", True, ["without_sources=far"])
    every = [film if at % 3 else replace(film, source="far") for at, film in enumerate(load_films(manifest))]
    learned = training_set(recipe, every, segmenter=None)
    borrowed, *rest = [film for film in every if film.split == "validation" and film.source != "far"]
    monkeypatch.setattr(validation, "make_sampler", lambda _, selected: selected.films)
    assert validation.validation_sampler(recipe, replace(learned, films=[*learned.films, borrowed]), every) == rest


def test_a_run_with_no_validation_films_says_so_and_keeps_its_loss(manifest, tmp_path, caplog):
    with manifest.open() as file:
        rows = [row for row in csv.DictReader(file) if split_of(row["patient"]) == "train"]
    only_training = films.write_manifest(manifest.with_name("only-training.csv"), rows)
    train_here("resnet18", only_training, tmp_path, "steps=2")
    assert "no validation curve" in caplog.text
    assert list(read_curves(tmp_path)[0]) == ["step", "learning_rate", "train/loss", "train/class"]


def test_a_run_that_diverges_stops_and_saves_nothing(manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "SAVE_EVERY", 0)
    settings = "steps=100000", "learning_rate=1e30"  # so long that it saves between two rows of its curves
    assert "diverged by step 10" in train_here("resnet18", manifest, tmp_path, *settings, status=1)
    assert not list(tmp_path.glob("step-*"))
