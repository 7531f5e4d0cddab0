"""Every recipe learns, exports and matches PyTorch, and its parts do what its paper says."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from lungate.errors import LungateError
from lungate_export.onnx.from_pytorch import check_parity, to_onnx
from lungate_training.data import augment
from lungate_training.data.films import load_films
from lungate_training.data.inputs import ModelInputs
from lungate_training.data.opacity import Box, OpacityLabels
from lungate_training.data.training_set import TrainingSet
from lungate_training.engine import checkpoint, optimisers, stopping, trainer
from lungate_training.engine.segmenters import open_segmenter, usual_segmenter
from lungate_training.models.backbones import Backbone
from lungate_training.models.cyclegan.network import patchgan
from lungate_training.models.heads import DenseHead
from lungate_training.models.registry import make_network, make_recipe, make_sampler, recipes, select_films
from tests.kit import phantoms

CLASSES = ("covid", "normal", "other", "pneumonia")
SAME_NETWORK = {
    "whole-film",
    "opacity-teacher",
    "inception-unet-transfer",
    "randgan-pneumonia",
    "anogan-pneumonia",
    "vgg16-pneumonia",
}


@pytest.fixture(scope="module")
def training_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    films = load_films(phantoms.write_data(folder, patients=12, labels=CLASSES))
    sick = OpacityLabels(2, 1, 3, (Box(0.2, 0.3, 0.2, 0.3),))
    films = [replace(film, opacity=sick) if film.label != "normal" else film for film in films]
    films = [replace(film, findings={"lung_opacity": film.label != "normal"}) for film in films]
    return TrainingSet(films, CLASSES, open_segmenter(usual_segmenter(make_recipe("resnet18"), folder)))


def sampler_of(recipe, training_set):
    return make_sampler(recipe.model, select_films(recipe.model, training_set))


def batch_of(recipe, training_set, count=3):
    batch = sampler_of(recipe, training_set).batch(np.random.default_rng(0), count)
    return {name: torch.from_numpy(values) for name, values in batch.items()}


@pytest.mark.parametrize("name", [name for name in recipes() if name not in SAME_NETWORK])
def test_every_architecture_takes_a_step_exports_and_matches_onnx_runtime(name, training_set, tmp_path):
    torch.manual_seed(0)
    recipe, accelerator = make_recipe(name, quick=True), trainer.start()
    if name == "findings":
        recipe = recipe.replace_in_model(findings=("lung_opacity",))
    model = make_network(recipe.model, CLASSES)
    model.freeze(recipe.frozen)
    before = [weight.clone() for weight in model.parameters() if weight.requires_grad]
    objective, optimiser = accelerator.prepare(trainer.Objective(model), optimisers.make_optimiser(recipe, model))
    losses = trainer.train_step(accelerator, objective, optimiser, batch_of(recipe, training_set), 0)
    assert all(loss.isfinite() for loss in losses.values())
    after = [weight for weight in model.parameters() if weight.requires_grad]
    assert not all(map(torch.equal, before, after, strict=True))

    model.to(memory_format=torch.contiguous_format).cpu()
    outputs = list(recipe.model.outputs(CLASSES))  # a CycleGAN is not served, and names none
    graph = to_onnx(model, (1, recipe.model.size, recipe.model.size), outputs)
    assert len(graph.graph.output) == (len(outputs) or 2)
    (file := tmp_path / "model.onnx").write_bytes(graph.SerializeToString())
    images = list(ModelInputs(training_set.films[:3], recipe.model.input, training_set.segmenter))
    check_parity(name, model, file, np.stack(images))
    file.unlink()


@pytest.mark.parametrize("name", ["lung-unet", "resnet18", "model-a", "opacity", "randgan-normal", "cyclegan-resnet-6"])
def test_each_kind_takes_a_step_in_bfloat16(name, training_set):
    recipe = make_recipe(name, quick=True)
    if name == "opacity":  # emulated depthwise convolutions take minutes
        recipe = recipe.replace_in_model(size=64, backbone=Backbone(name="test_resnet"))
    model, batch = make_network(recipe.model, CLASSES), batch_of(recipe, training_set, 2)
    with torch.autocast("cpu", torch.bfloat16):
        loss = sum(model.losses(batch, 0).values())
    loss.backward()
    assert loss.isfinite()
    assert any(weight.grad is not None and weight.grad.any() for weight in model.parameters())


def test_opacity_says_which_labels_it_lacks(training_set):
    films = [replace(film, opacity=OpacityLabels()) for film in training_set.films]
    with pytest.raises(LungateError, match="has a right_extent and a left_extent, or opacity_boxes"):
        select_films(make_recipe("opacity").model, replace(training_set, films=films))


@pytest.mark.parametrize(
    ("name", "millions"),
    [
        ("alexnet", 57.0),
        ("vgg11", 128.8),
        ("squeezenet", 0.73),
        ("densenet121", 6.95),
        ("densenet161", 26.5),
        ("cyclegan-resnet-9", 2 * (11.37 + 2.76)),
        ("cyclegan-unet-256", 2 * (54.4 + 2.76)),
        ("unet", 7.77),
    ],
)
def test_full_scale_networks_have_their_published_sizes(name, millions):
    with torch.device("meta"):
        model = make_network(make_recipe(name).model, CLASSES)
    assert sum(weight.numel() for weight in model.parameters()) / 1e6 == pytest.approx(millions, rel=0.01)


@pytest.mark.parametrize(
    ("name", "learning"),
    [
        ("alexnet", {"head.last"}),
        ("densenet121", {"head"}),
        ("vgg16-covid", {"backbone.4.24", "backbone.4.26", "backbone.4.28", "head.hidden.0", "head.last"}),
    ],
)
def test_only_the_layers_that_the_paper_trains_learn(name, learning):
    with torch.device("meta"):
        model = make_network(make_recipe(name).model, CLASSES)
    model.freeze(make_recipe(name).frozen)
    assert {key.rpartition(".")[0] for key, weight in model.named_parameters() if weight.requires_grad} == learning
    assert not any(layer.training for layer in model.modules() if isinstance(layer, nn.BatchNorm2d))


def test_a_local_file_of_weights_gives_the_published_networks_own_features(tmp_path):
    published = torchvision.models.alexnet().eval()
    safetensors.torch.save_file(published.state_dict(), file := tmp_path / "alexnet.safetensors")
    model = make_network(
        make_recipe("alexnet", settings=[f"model.backbone.weights={file}"]).model, CLASSES, pretrained=True
    ).eval()
    published.classifier[-1], image = model.head.last, torch.randn(1, 1, 224, 224)
    torch.testing.assert_close(model.learned(image), published(image.expand(-1, 3, -1, -1)))
    file.unlink()


@pytest.mark.parametrize("name", ["alexnet", "squeezenet"])
def test_weights_that_cannot_be_downloaded_stop_training(name, own_network, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with pytest.raises(LungateError, match=r"could not be loaded.*model\.backbone\.weights=FILE"):
        make_network(make_recipe(name).model, CLASSES, pretrained=True)


def test_a_dense_heads_map_is_each_positions_share_of_the_logit():
    torch.manual_seed(0)
    head, features = DenseHead([4 * 3 * 3, 16, 8, 2], 0).eval(), (300 * torch.randn(1, 4, 3, 3)).requires_grad_()
    activation, logits = head(features)[0, 1], head.train()(features)[0, :, 0, 0]
    shares = 9 * (torch.autograd.grad(logits[1], features)[0] * features).sum((0, 1))
    torch.testing.assert_close(activation, logits[1] + shares - shares.mean(), atol=1e-3, rtol=1e-3)


def test_merged_and_unlearned_classes_still_get_logits():
    model = make_network(make_recipe("model-a", True, ["model.learns=covid,normal+pneumonia"]).model, CLASSES).eval()
    image = torch.randn(1, 1, 96, 96)
    covid, rest = model.learned(image)[0]
    torch.testing.assert_close(model(image)[0][0], torch.stack([covid, rest, (covid + rest) / 2, rest]))


def test_class_weights_make_each_class_count_the_same(training_set):
    batch = batch_of(make_recipe("vgg16-covid", True), training_set, 40)  # twelve COVID films and twenty-four others
    assert set(zip(batch["label"].tolist(), batch["weight"].tolist(), strict=True)) == {(0, 1.5), (1, 0.75)}


def test_with_masks_of_one_style_the_served_channel_learns_them_too(training_set):
    films = [replace(film, mask_style="without_heart") for film in training_set.films]
    assert set(batch_of(make_recipe("unet", True), replace(training_set, films=films), 16)["style"].tolist()) == {0, 1}


def test_covid_films_alone_have_24_forms(training_set):
    sampler = sampler_of(make_recipe("model-a", True), training_set)
    assert sampler.epoch_size == 12 * 24 + 12 + 12  # the paper's 473 films become its 11,352 likewise
    grey, kinds = np.full((64, 64), 0.5, np.float32), set()
    for copy in range(24):
        pixels, matrix = augment.one_of_24(np.random.default_rng(copy), grey, copy)
        noise = 0 if pixels.std() < 1e-6 else pixels.std()
        assert noise == pytest.approx((0, 0.02, 0.02 * 2**0.5, (0.5 / 1024) ** 0.5)[copy % 4], rel=0.06)
        assert augment.warp(np.ones_like(grey), matrix)[1:-1, 1:-1].min() > 0.99  # no padding shows
        kinds.add((np.sign(np.linalg.det(matrix[:, :2])), np.sign(matrix[0, 1]), copy % 4))
    assert len(kinds) == 24


def rate_after(done, steps, schedule):
    recipe = make_recipe("model-a", settings=[f"schedule={schedule}", "learning_rate=1"])
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    optimisers.make_scheduler(recipe, optimiser, steps, done)
    return optimiser.param_groups[0]["lr"]


def test_the_learning_rate_halves_every_ten_of_fifty_epochs():
    assert [rate_after(epoch, 50, "halving") for epoch in (0, 9, 10, 20, 49)] == [1, 1, 0.5, 0.25, 0.0625]


def test_the_cosine_schedule_warms_up_over_a_twentieth_of_the_run():
    steps = np.array([0, 5, 19, 20, 200, 399])
    expected = np.minimum(1, (steps + 1) / 20) * (1 + np.cos(np.pi * steps / 400)) / 2
    assert [rate_after(step, 400, "cosine") for step in steps] == pytest.approx(expected)
    assert rate_after(0, 1, "cosine") == rate_after(7, 9, "constant") == 1


@given(st.integers(0, 2**32 - 1))
def test_early_stopping_holds_back_whole_patients_of_every_class(training_set, seed):
    rng = np.random.default_rng(seed)
    films = [film for film in training_set.films if rng.random() < 0.9]
    learned, watched = stopping.hold_back(replace(training_set, films=films))
    assert not {film.group for film in learned.films} & {film.group for film in watched.films}
    assert len(learned.films) + len(watched.films) == len(films)
    assert {film.label for film in watched.films} == {film.label for film in learned.films} == set(CLASSES)


def test_early_stopping_waits_five_epochs_and_keeps_the_best_weights(training_set, tmp_path, monkeypatch):
    losses, seen, accelerator = iter([3, 1, 2, 2, 2, 2, 2, 0]), [], trainer.start()

    def measured(self, *_):
        seen.append(self.model.head.last.bias.detach().cpu().clone())
        return next(losses)

    monkeypatch.setattr(stopping.EarlyStopping, "_loss", measured)
    trainer.train(accelerator, make_recipe("model-a", True, ["steps=20", "batch_size=4"]), training_set, tmp_path)
    assert len(seen) == 7
    assert torch.equal(checkpoint.load(tmp_path)[0].head.last.bias, seen[1])
    assert not torch.equal(seen[1], seen[-1])


def test_the_patchgan_sees_70_pixels():
    discriminator = nn.Sequential(*(layer for layer in patchgan(2) if not isinstance(layer, nn.InstanceNorm2d)))
    image = torch.randn(1, 1, 256, 256, requires_grad=True)
    verdicts = discriminator(image)
    rows = torch.autograd.grad(verdicts[0, 0, 15, 15], image)[0][0, 0].abs().sum(1)
    assert (verdicts.shape[2:], rows.count_nonzero()) == ((30, 30), 70)


def test_cyclegans_losses_are_the_papers_equations():
    model = make_network(make_recipe("cyclegan-resnet-6", True).model, CLASSES)

    def times(factor):
        layer = nn.Conv2d(1, 1, 1, bias=False)
        nn.init.constant_(layer.weight, factor)
        return layer

    # G_BA halves and G_AB triples; D_A gives its input, and D_B half of it.
    model.generators, model.discriminators = nn.ModuleList(map(times, (0.5, 3))), nn.ModuleList(map(times, (1, 0.5)))
    losses = model.losses({"a": torch.full((1, 1, 4, 4), 0.2), "b": torch.full((1, 1, 4, 4), 0.8)}, 0)
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(
        {
            "generator": (0.4 - 1) ** 2 + (0.3 - 1) ** 2,
            "discriminator": (0.4**2 + (0.2 - 1) ** 2) / 2 + (0.3**2 + (0.4 - 1) ** 2) / 2,
            "cycle": 10 * (0.3 - 0.2) + 10 * (1.2 - 0.8),
            "identity": 5 * (0.2 - 0.1) + 5 * (2.4 - 0.8),
        }
    )
    for loss, spared in (("generator", model.discriminators), ("discriminator", model.generators)):
        slopes = torch.autograd.grad(losses[loss], list(spared.parameters()), None, True, materialize_grads=True)
        assert not any(slope.any() for slope in slopes)
