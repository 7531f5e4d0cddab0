"""Whether loading holds training up: images a second with fresh batches, against one fixed batch."""

import time
from pathlib import Path

import click
import numpy as np

from lungate.commands.options import data_option
from lungate_training.data.films import load_films
from lungate_training.engine import trainer
from lungate_training.engine.loading import batches
from lungate_training.engine.optimisers import make_optimiser
from lungate_training.engine.segmenters import open_segmenter, usual_segmenter
from lungate_training.engine.selection import training_set
from lungate_training.models.registry import make_network, make_recipe, make_sampler, select_films


@click.command(help=__doc__)
@data_option()
@click.option("--steps", default=8, help="In each of five turns.")
def main(data, steps):
    films, accelerator = load_films(data), trainer.start()
    for name in ("lung-unet", "resnet18", "mobilenet", "randgan-normal"):
        recipe = make_recipe(name, quick=True)
        segmenter = open_segmenter(usual_segmenter(recipe, Path("runs")))
        selected = select_films(recipe.model, training_set(recipe, films, segmenter))
        model, sampler = make_network(recipe.model, selected.classes), make_sampler(recipe.model, selected)
        objective, optimiser = accelerator.prepare(trainer.Objective(model), make_optimiser(recipe, model))

        def rate(loader, objective=objective, optimiser=optimiser, size=recipe.batch_size):
            started = time.perf_counter()
            for batch in loader:
                trainer.train_step(accelerator, objective, optimiser, batch, 0)
            return steps * size / (time.perf_counter() - started)

        fixed = next(iter(batches(recipe, sampler, range(1), accelerator)))
        rate([fixed] * steps)
        turns = [
            (rate([fixed] * steps), rate(batches(recipe, sampler, range(at, at + steps), accelerator)))
            for at in range(0, 5 * steps, steps)
        ]
        bare, loading = np.median(turns, axis=0)
        print(
            f"{recipe.name}: {loading:.0f} images/s, and {bare:.0f} on a fixed batch: {loading / bare:.0%}", flush=True
        )


if __name__ == "__main__":
    main()
