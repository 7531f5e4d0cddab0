"""COVID as an anomaly: RANDGAN against AnoGAN, on whole films and on lungs that a transferred U-Net cuts out."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from lungate.arrays import Array
from lungate_training.data.films import Film
from lungate_training.evaluation.tables import Table
from lungate_training.experiments.experiment import UNSEEN, Experiment, auc, spread
from lungate_training.experiments.masks import dice
from lungate_training.experiments.pictures import contact_sheet

KNOWN, DRAWS = ("normal", "pneumonia"), 5
AUC = {("anogan", "film"): "0.54", ("anogan", "lungs"): "0.71", ("randgan", "lungs"): "0.77"}


def run(experiment: Experiment) -> Iterator[Table]:
    # The first U-Net learns outlines and no disease, so its one source may be among the unseen.
    first = experiment.train(experiment.recipe("inception-unet").replace(without_sources=()))
    unet = experiment.train(experiment.recipe("inception-unet-transfer"), init=first)
    yield dice(experiment, unet, paper="0.83")

    films, rows, made = [film for film in experiment.split("validation", "test") if not film.child], [], {}
    for (family, reads), paper in AUC.items():
        recipes = [experiment.recipe(f"{family}-{label}").replace_in_model(reads=reads) for label in KNOWN]
        gans = [experiment.train(recipe, f"{recipe.name}-{reads}", segmenter=unet) for recipe in recipes]
        scores = np.sum([gan.scores(films) for gan in gans], 0)
        draws = [balanced_auc(films, scores, seed) for seed in range(DRAWS)]
        rows.append([family, reads, paper, spread(draws), auc(films, scores), *experiment.unseen(*gans)])
        for gan in gans:
            noise = torch.randn(8, gan.model.config.latent, generator=torch.Generator().manual_seed(0))
            made[gan.folder.name] = list((gan.model.generate(noise.to(gan.device))[:, 0].cpu().numpy() + 1) / 2)
    contact_sheet(made, experiment.out / "generated.png")
    header = ["GANs", "Shown", "Paper", "Balanced sets", "Every film", *UNSEEN]
    yield Table("AUC of the summed anomaly score, on held-out adults", header, rows)


def balanced_auc(films: Sequence[Film], scores: Array, seed: int) -> float:
    """Every COVID film, against as many others: half normal, half pneumonia."""
    rng, labels = np.random.default_rng(seed), np.array([film.label for film in films])
    positives = scores[labels == "covid"]
    negatives = np.concatenate(
        [rng.permutation(scores[labels == label])[: (len(positives) + 1) // 2] for label in KNOWN]
    )
    return roc_auc_score([1] * len(positives) + [0] * len(negatives), np.concatenate([positives, negatives]))
