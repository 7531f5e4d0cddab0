"""Whether films that CycleGANs make from the training split help a classifier of real ones."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import get_args

import numpy as np
from PIL import Image

from lungate.arrays import Array
from lungate_training.data.films import Film, patient_hash
from lungate_training.data.synthetic import load_synthetic
from lungate_training.engine.synthesis import synthesise
from lungate_training.evaluation.tables import Table
from lungate_training.experiments import rates
from lungate_training.experiments.experiment import CLASSES, UNSEEN, Experiment, sample, spread
from lungate_training.experiments.pictures import contact_sheet
from lungate_training.experiments.trained import TrainedModel
from lungate_training.models.cyclegan.config import Design

CLASSIFIER, FILMS, BEST = "densenet161", 240, "resnet-9"
PAIRS = list(combinations(CLASSES, 2))
SEPARABILITY = {  # the paper's accuracy, for each pair
    "unet-128": (0.948, 0.990, 0.958),
    "unet-256": (1.000, 1.000, 0.979),
    "resnet-6": (0.969, 0.979, 1.000),
    "resnet-9": (0.969, 1.000, 0.969),
}


def run(experiment: Experiment) -> Iterator[Table]:
    # With children among them, the GANs would learn to change the patient's age.
    adults = [film for film in experiment.training if not film.child]
    real = [film for label in CLASSES for film in sample([f for f in adults if f.label == label], FILMS)]
    tested = [film for film in experiment.split("test") if not film.child]
    experiment.check_weights(CLASSIFIER)
    apart, rows = [], []
    for design in ["unet-128", BEST] if experiment.quick else get_args(Design):
        made, shown = list[Film](), dict[str, list[Array]]()
        for pair, paper in zip(PAIRS, SEPARABILITY[design], strict=True):
            name = "-".join((design, *pair))
            recipe = experiment.recipe(f"cyclegan-{design}").replace_in_model(pair=pair)
            gan = experiment.train(recipe, name, films=real)
            folder = experiment.out / "synthetic" / name
            shown |= _examples(synthesise(gan.folder, real, gan.segmenter, folder))
            films, _ = load_synthetic(folder, real)
            made += films
            apart.append(
                [design, " and ".join(pair), f"{paper:.3f}", *_separability(experiment, name, pair, films, tested)]
            )
        contact_sheet(shown, experiment.out / f"generated-{design}.png")
        for percent in range(0, 101, 20) if design == BEST else [100]:
            paper_figure = "0.986" if (design, percent) == (BEST, 100) else "-"
            rows.append(
                [design, f"{percent}%", paper_figure, *_screening(experiment, design, percent, real, made, tested)]
            )
    header = ["Generator", "Classes", "Paper", "Here", "On real films"]
    yield Table("Separability: the balanced accuracy of a classifier of synthetic films", header, apart)
    header = ["Generator", "Synthetic films", "Paper", "Accuracy", "Balanced accuracy", *UNSEEN]
    yield Table("COVID against the rest on real test films, over the repeats, and the last one's model", header, rows)


def _examples(originals: dict[Path, Film], count: int = 4) -> dict[str, list[Array]]:
    """For each direction, a few films, each beside what was made of it."""
    rows: dict[str, list[Array]] = {}
    for file, film in originals.items():
        if len(row := rows.setdefault(f"{film.label} to {file.parent.name}", [])) < 2 * count:
            row += [film.image().pixels, np.asarray(Image.open(file)) / 255]
    return rows


def _separability(
    experiment: Experiment, name: str, pair: Sequence[str], made: list[Film], real: Sequence[Film]
) -> list[str]:
    """This measures the generator, not a screener: its held-out films too were made from the training split."""
    held = set(sorted({film.group for film in made}, key=patient_hash)[::5])
    learned = [film for film in made if film.group not in held]
    kept = [film for film in made if film.group in held]
    recipe = experiment.recipe(CLASSIFIER).replace_in_model(learns=pair)
    trained = experiment.train(recipe, f"separability/{name}", films=learned)
    return [f"{_figures(trained, films)['recall']:.3f}" for films in (kept, [f for f in real if f.label in pair])]


def _screening(
    experiment: Experiment, design: str, percent: int, real: list[Film], made: list[Film], tested: list[Film]
) -> list[str]:
    found = []
    for seed in range(2 if experiment.quick else 5):
        films = real + sample(made, len(made) * percent // 100, seed)
        recipe = experiment.recipe(CLASSIFIER).replace(seed=seed)
        trained = experiment.train(recipe, f"{design}-{percent}/seed-{seed}", films=films)
        found.append(_figures(trained, tested))
    return [*(spread([each[key] for each in found]) for key in ("accuracy", "recall")), *experiment.unseen(trained)]


def _figures(trained: TrainedModel, films: Sequence[Film]) -> dict[str, float]:
    return rates.averaged(rates.confusion(*trained.answers(films)))
