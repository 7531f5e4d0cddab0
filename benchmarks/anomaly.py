"""A GAN's encoder, as it is served, beside the paper's 800-step search. Adults, COVID against the rest."""

import random
import time
import timeit

import click
import numpy as np
import torch

from lungate.commands.options import EXISTING, data_option
from lungate.inference.local import Session
from lungate.releases.model import Role, with_role
from lungate.releases.repository import locate
from lungate_training.data.films import load_films
from lungate_training.data.inputs import ModelInputs
from lungate_training.engine import checkpoint
from lungate_training.engine.segmenters import open_segmenter
from lungate_training.evaluation.bootstrap import Bootstrap, estimate, show

KNOWN = ("normal", "pneumonia")


@click.command(help=__doc__)
@data_option()
@click.option("--runs", type=EXISTING, default="runs/randgan", help="What `lungate experiment randgan` wrote.")
@click.option("--negatives", default=100, help="Drawn at random, since the search is slow.")
@click.option("--split", default="test")
def main(data, runs, negatives, split):
    torch.set_num_threads(1)
    adults = [film for film in load_films(data) if film.split == split and not film.child]
    films = [film for film in adults if film.label == "covid"]
    films += random.Random(0).sample([film for film in adults if film.label in KNOWN], negatives)
    segmenter = open_segmenter(runs / "inception-unet-transfer")
    positive = np.array([film.label == "covid" for film in films])
    bootstrap = Bootstrap([film.group for film in films])
    print(f"{positive.sum()} COVID films and {negatives} others")
    for family in ("randgan", "anogan"):
        models = [checkpoint.load(runs / f"{family}-{label}-lungs")[0] for label in KNOWN]
        models = [model.requires_grad_(False).to(memory_format=torch.channels_last) for model in models]
        images = torch.from_numpy(np.stack(list(ModelInputs(films, models[0].config.input, segmenter))))
        encoded, started = sum(model(images)[0][:, 0] for model in models).numpy(), time.perf_counter()
        searched = sum(torch.cat([model.search(batch) for batch in images.split(32)]) for model in models).numpy()
        each = (time.perf_counter() - started) / len(films)
        ours, theirs = (bootstrap.auc(scores, positive, ~positive) for scores in (encoded, searched))
        print(
            f"{family}: encoder {show(estimate(ours))}; search {show(estimate(theirs))}, "
            f"at {1000 * each:.0f} ms a film in batches of 32"
        )
        print(f"  encoder less search: {show(estimate(ours - theirs))}", flush=True)
    repository, release = locate(None, None)
    sessions = [Session(repository.model_file(model)) for model in with_role(release.models, Role.ANOMALY_SCORE)]
    served = np.median(
        timeit.repeat(lambda: [session(images[0].numpy()) for session in sessions], number=1, repeat=100)
    )
    print(f"Both served RANDGANs, one film at a time: {1000 * served:.1f} ms")


if __name__ == "__main__":
    main()
