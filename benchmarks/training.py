"""Whether loading holds training up: images a second with fresh batches, against one fixed batch."""

import time
from pathlib import Path

import click
import numpy as np

from lungate.commands.options import data_option
from lungate_training.data.crops import usual_segmenter
from lungate_training.data.films import load_films
from lungate_training.engine import trainer
from lungate_training.models.base import TrainingSet
from lungate_training.models.registry import make


@click.command(help=__doc__)
@data_option()
@click.option("--steps", default=8, help="In each of five turns.")
def main(data, steps):
    films, accelerator = [film for film in load_films(data) if film.split == "train"], trainer.start()
    training_set = TrainingSet(films, tuple(sorted({film.label for film in films})), (), usual_segmenter(Path("runs")))
    for recipe in (make(name, quick=True) for name in ("lung-unet", "resnet18", "mobilenet", "randgan-normal")):
        model, lessons = recipe.model.build(training_set.classes), recipe.model.lessons(training_set)
        objective, optimiser = accelerator.prepare(trainer.Objective(model), trainer.make_optimiser(recipe, model))

        def rate(batches, objective=objective, optimiser=optimiser, size=recipe.batch_size):
            started = time.perf_counter()
            for batch in batches:
                trainer.train_step(accelerator, objective, optimiser, batch, 0)
            return steps * size / (time.perf_counter() - started)

        fixed = next(iter(trainer.batches(recipe, lessons, range(1), accelerator)))
        rate([fixed] * steps)
        turns = [
            (rate([fixed] * steps), rate(trainer.batches(recipe, lessons, range(at, at + steps), accelerator)))
            for at in range(0, 5 * steps, steps)
        ]
        bare, loading = np.median(turns, axis=0)
        print(
            f"{recipe.name}: {loading:.0f} images/s, and {bare:.0f} on a fixed batch: {loading / bare:.0%}", flush=True
        )


if __name__ == "__main__":
    main()
