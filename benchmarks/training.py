"""Whether loading holds training up: images a second with fresh batches, against one fixed batch."""

import time
from itertools import islice
from pathlib import Path

import click

from lungate.commands.options import data_option
from lungate_training.engine import trainer
from lungate_training.engine.loading import batches
from lungate_training.engine.optimisers import make_optimiser
from lungate_training.engine.segmenters import open_segmenter, usual_segmenter
from lungate_training.engine.selection import load_for, training_set
from lungate_training.models.registry import make_network, make_recipe, make_sampler, select_films

RECIPES = "segmenter", "opacity", "classifier", "resnet18", "randgan-normal"


def rates(accelerator, recipe, data, steps):
    segmenter = open_segmenter(usual_segmenter(recipe, Path("runs")))
    selected = select_films(recipe.model, training_set(recipe, load_for(recipe, data), segmenter))
    model, sampler = make_network(recipe.model, selected.classes), make_sampler(recipe.model, selected)
    objective, optimiser = accelerator.prepare(trainer.Objective(model), make_optimiser(recipe, model))

    def rate(loader):
        started = time.perf_counter()
        for batch in loader:
            losses = trainer.train_step(accelerator, objective, optimiser, batch, 0)
        float(sum(losses.values()))  # waits for the device
        return steps * recipe.batch_size / (time.perf_counter() - started)

    # The warm-up starts the loader's processes, and uses up the batches that they made ahead.
    warm_up = steps // 2
    loader = batches(recipe, sampler, range(1 + warm_up + steps), accelerator)
    fixed = next(loader)
    rate(islice(loader, warm_up))
    return rate(islice(loader, steps)), rate([fixed] * steps)


@click.command(help=__doc__)
@data_option()
@click.option("--recipe", "names", multiple=True, default=RECIPES)
@click.option("--steps", default=120, type=click.IntRange(2), help="Of each kind. On a processor, 20 are enough.")
def main(data, names, steps):
    accelerator = trainer.start()
    for name in names:
        loading, bare = rates(accelerator, make_recipe(name, quick=True), data, steps)
        print(f"{name}: {loading:.0f} images/s, and {bare:.0f} on a fixed batch: {loading / bare:.0%}", flush=True)


if __name__ == "__main__":
    main()
