"""Training shows a model what serving will show it, whichever way up a film was stored."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from lungate.imaging.decode import decode
from lungate.pipeline import preprocess
from lungate.pipeline.gate import Pose
from lungate.releases.model import Input
from lungate_training.data.films import load_films
from lungate_training.data.inputs import ModelInputs
from lungate_training.data.training_set import TrainingSet
from lungate_training.engine.segmenters import open_segmenter, usual_segmenter
from lungate_training.models.registry import make_recipe, make_sampler
from tests.kit import forms

POSES = [Pose(), Pose(1), Pose(2, inverted=True)]
LUNGS = Input(reads="lungs", size=(64, 64), normalisation="tanh")


@pytest.fixture(scope="module")
def segmenter(tmp_path_factory):
    return open_segmenter(usual_segmenter(make_recipe("resnet18"), tmp_path_factory.mktemp("runs")))


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """One film and its mask, in each pose."""
    folder, lines = tmp_path_factory.mktemp("poses"), ["path,label,mask"]
    upright, mask = forms.eight_bit(forms.sample((384, 384))) / 255, np.zeros((384, 384))
    mask[60:260, 50:170] = 1
    for at, pose in enumerate(POSES):
        cv2.imwrite(str(folder / f"{at}.png"), np.rint(255 * pose.apply(upright)).astype(np.uint8))
        cv2.imwrite(str(folder / f"{at}-mask.png"), 255 * Pose(pose.turns).apply(mask).astype(np.uint8))
        lines.append(f"{at}.png,normal,{at}-mask.png")
    (folder / "films.csv").write_text("\n".join(lines))
    return load_films(folder / "films.csv")


@pytest.mark.parametrize(("reads", "size"), [("lungs", 64), ("film", 96), ("film", 320)])
def test_a_film_in_any_pose_is_read_upright_and_as_it_is_served(films, segmenter, reads, size):
    wanted = Input(reads=reads, size=(size, size), normalisation="tanh")
    inputs = list(ModelInputs(films, wanted, segmenter))
    for film, trained_on in zip(films, inputs, strict=True):
        image = decode(film.path.read_bytes(), sizes=preprocess.image_sizes([wanted]))
        served = preprocess.model_input(wanted, preprocess.find_lungs(segmenter.segment, segmenter.input, image))
        assert np.abs(trained_on - served).mean() < 1e-3
        assert np.abs(trained_on - inputs[0]).mean() < 0.01


@pytest.mark.parametrize("name", ["lung-unet", "randgan-normal"])
def test_a_films_pose_does_not_change_its_batches(films, segmenter, name):
    config = make_recipe(name, quick=True).model
    upright, *others = (
        make_sampler(config, TrainingSet([film], ("normal",), segmenter)).batch(np.random.default_rng(0), 8)
        for film in films
    )
    for batch in others:
        assert max(np.abs(batch[key] - upright[key]).mean() for key in upright) < 0.01


def test_a_crop_is_made_again_when_what_it_depends_on_changes_or_it_is_damaged(films, segmenter, monkeypatch):
    calls = []

    def counted(image):
        calls.append(image)
        return segmenter.segment(image)

    def is_made(segmenter, wanted=LUNGS):
        calls.clear()
        assert next(iter(ModelInputs(films[:1], wanted, segmenter))).shape == wanted.shape
        return bool(calls)

    ours = replace(segmenter, checksum="ours", segment=counted)
    assert is_made(ours)
    assert not is_made(ours)
    assert not is_made(ours, LUNGS.model_copy(update={"size": (32, 32)}))
    assert is_made(replace(ours, checksum="another"))
    assert is_made(replace(ours, input=ours.input.model_copy(update={"normalisation": "tanh"})))
    for entry in films[0].entry.parent.glob("*.input"):
        entry.write_bytes(b"")
    assert is_made(ours)
    monkeypatch.setattr(preprocess, "VERSION", preprocess.VERSION + 1)
    assert is_made(ours)
