"""Recipes small enough to train in seconds, on phantoms."""

import csv
from contextlib import contextmanager
from itertools import chain, count, repeat

import pytest
from click.testing import CliRunner

from lungate.cli import lungate as cli
from lungate_training.engine import trainer

_SMALL = ["model.backbone.name=test_resnet", "model.backbone.weights=random", "model.size=64", "batch_size=16"]
TINY = {
    "lung-unet": [*_SMALL, "model.widths=8,8,8,8", "steps=40", "learning_rate=0.02"],
    "resnet18": [*_SMALL, "steps=20", "learning_rate=0.005"],
    "randgan-normal": ["model.size=32", "model.width=4", "batch_size=8", "steps=20"],
}


def train_arguments(recipe, manifest, out, *settings):
    """For the `lungate` command. The settings come after any that make the recipe tiny."""
    changes = (f"--set={setting}" for setting in (*TINY.get(recipe, ()), *settings))
    return ["train", recipe, "--quick", "--data", manifest, "--out", out, *changes]


def train_here(recipe, manifest, out, *settings, options=(), status=0):
    """In this process, which has PyTorch loaded already. Returns what it printed."""
    arguments = [*train_arguments(recipe, manifest, out, *settings), *options]
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


@contextmanager
def interrupted_at(step):
    """The run inside saves its state at step 10 alone, and then stops with a Ctrl-C in this step."""
    train_step, steps = trainer.train_step, count(1)
    saves = chain([True], repeat(False))

    def interrupt(*arguments, **options):
        if next(steps) == step:
            raise KeyboardInterrupt
        return train_step(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "train_step", interrupt)
        patch.setattr(trainer, "_save_is_due", lambda *_: next(saves))
        yield


def read_curves(run):
    with (run / "curves.csv").open() as file:
        return [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]
