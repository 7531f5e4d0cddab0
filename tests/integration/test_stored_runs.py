"""Runs that earlier versions stored must open, resume and be built on. Add samples, and never change one."""

import shutil

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch
from click.testing import CliRunner

from lungate.errors import LungateError
from lungate.releases.provenance import code_version
from lungate_training.commands import train
from lungate_training.engine import checkpoint
from tests.kit import phantoms
from tests.kit.processes import ROOT

STORED = ROOT / "tests/stored"
# The commands that wrote runs-1, each with --quick and on the phantoms of `manifest`.
COMMANDS = {
    "segmenter": "unet model.size=32 model.widths=4,4 steps=2 batch_size=4",
    "classifier": "model-a model.size=32 model.dense=4 steps=20 epochs=2 batch_size=4",
    "cyclegan": "cyclegan-resnet-6 model.size=32 model.width=1 steps=2",
    "interrupted": "model-a model.size=32 model.dense=4 steps=20 epochs=2 batch_size=4",
    "interrupted-cyclegan": "cyclegan-resnet-6 model.size=32 model.width=1 steps=12",
}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return phantoms.write_data(tmp_path_factory.mktemp("data"), patients=8)


def run(command, manifest, out, *options):
    name, *settings = command.split()
    arguments = [name, "--quick", "--data", manifest, "--out", out, *options, *(f"--set={each}" for each in settings)]
    CliRunner().invoke(train.command, list(map(str, arguments)), catch_exceptions=False)
    return checkpoint.read_record(out)


def copy_of(name, folder):
    return shutil.copytree(STORED / "runs-1" / name, folder / name)


def test_a_randgan_gives_the_score_that_it_gave(manifest, tmp_path):
    model, record = checkpoint.load(file := STORED / "checkpoint-1.safetensors")
    assert (record.outputs["score"].labels, record.fingerprints) == (("normal",), None)
    assert model(torch.ones(1, 1, 16, 16))[0].item() == pytest.approx(167.3564, rel=1e-4)
    command = "randgan-normal model.size=16 model.width=4 model.latent=4 model.code=2 steps=2"
    assert run(command, manifest, tmp_path, "--init", file).init_checksum == checkpoint.checksum_of(file)


@pytest.mark.parametrize(
    ("name", "sums"),
    [
        ("segmenter", [162.2977, 1.69376]),
        ("classifier", [1.20849, 13.40958, 15.54529]),
        ("cyclegan", [84.09061, 58.74118]),
    ],
)
def test_a_finished_run_gives_the_outputs_that_it_gave_stays_finished_and_is_a_start(name, sums, manifest, tmp_path):
    model, record = checkpoint.load(folder := copy_of(name, tmp_path))
    outputs = model((40 * torch.linspace(-1, 1, 32 * 32)).sin().reshape(1, 1, 32, 32))
    assert [output.abs().sum().item() for output in outputs] == pytest.approx(sums, rel=1e-4)
    assert (record.format, record.fingerprints) == (2, None)
    training = record.for_release()
    assert (training.recipe["name"], training.code_versions) == (COMMANDS[name].split()[0], ("",))

    before = checkpoint.checksum_of(folder)
    run(COMMANDS[name], manifest, folder)
    assert checkpoint.checksum_of(folder) == before
    with pytest.raises(LungateError, match="differs in recipe"):
        run(COMMANDS[name], manifest, folder, "--seed=1")

    further = run(COMMANDS[name], manifest, tmp_path / "further", "--init", folder)
    assert (further.init_checksum, further.fingerprints) == (before, None)


@pytest.mark.parametrize("name", ["interrupted", "interrupted-cyclegan"])
def test_an_interrupted_run_goes_on_from_its_saved_weights(name, manifest, tmp_path, caplog):
    caplog.set_level("INFO", "lungate_training")
    saved = safetensors.torch.load_file((folder := copy_of(name, tmp_path)) / "step-10/model.safetensors")
    record = run(COMMANDS[name], manifest, folder)
    assert record.fingerprints
    assert record.code_versions == ("", code_version())
    assert "at step 10" in caplog.text
    for key, weight in checkpoint.load(folder)[0].named_parameters():
        torch.testing.assert_close(weight, saved["model." + key.replace("discriminators", "judges")], atol=0.01, rtol=0)


def test_a_run_keeps_a_film_that_only_fingerprints_take_for_a_duplicate(manifest, tmp_path):
    film = cv2.imread(str(manifest.with_name("normal0.png")), cv2.IMREAD_GRAYSCALE)
    grainy = film + np.random.default_rng(0).normal(0, 14, film.shape)
    cv2.imwrite(str(manifest.with_name("grainy.png")), grainy.clip(0, 255).astype(np.uint8))
    (longer := manifest.with_name("longer.csv")).write_text(manifest.read_text() + "grainy.png,normal,p1,\n")
    fresh = run(COMMANDS["interrupted"], longer, tmp_path / "fresh")
    folder = copy_of("interrupted", tmp_path)
    for _ in ("resumed", "finished"):
        assert (
            run(COMMANDS["interrupted"], longer, folder).films["local"]["normal"] == fresh.films["local"]["normal"] + 1
        )
