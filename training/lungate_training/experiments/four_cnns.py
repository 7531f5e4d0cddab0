"""Four networks with only their last layer trained, in ten-fold cross-validation."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate_training.data.films import Film
from lungate_training.evaluation.tables import Table
from lungate_training.experiments import rates
from lungate_training.experiments.experiment import UNSEEN, Experiment, sample, spread

FOLDS = 10
FILMS = {"covid": 108, "pneumonia": 299}  # each from a source of its own, as in the paper
ACCURACY = {"alexnet": 0.990, "vgg11": 0.972, "squeezenet": 0.992, "densenet121": 0.983}


def run(experiment: Experiment) -> Iterator[Table]:
    pool, films = experiment.split("train", "validation"), []  # each fold is fitted, so none may hold the test split
    for label, count in FILMS.items():
        source = experiment.main_source(label)
        films += sample([film for film in pool if (film.label, film.source) == (label, source)], count)
    for name in ACCURACY:
        experiment.check_weights(name)
    rows, more = [], []
    for name, paper in ACCURACY.items():
        matrices, aucs = [], []
        for number, (learned, tested) in enumerate(folds(films)):
            trained = experiment.train(experiment.recipe(name), f"{name}/fold-{number}", films=learned)
            negative, scores = np.array([film.label != "covid" for film in tested]), trained.scores(tested)
            matrices.append(rates.confusion(negative, scores < 0))
            if negative.any() and not negative.all():
                aucs.append(roc_auc_score(~negative, scores))
        figures = [rates.averaged(matrix) for matrix in matrices]
        accuracy, *others = (spread([fold[key] for fold in figures]) for key in figures[0])
        rows.append([name, f"{paper:.3f}", accuracy, *experiment.unseen(trained)])
        more.append([name, spread(aucs), *others, *map(str, np.sum(matrices, 0).ravel())])
    yield Table("Accuracy over the folds, and the last fold's model", ["Recipe", "Paper", "Here", *UNSEEN], rows)
    header = ["Recipe", "AUC", "Precision", "Recall", "F1", "TP", "FN", "FP", "TN"]
    yield Table("Mean and deviation over the folds, and the summed confusion matrix", header, more)


def folds(films: Sequence[Film]) -> Iterator[tuple[list[Film], list[Film]]]:
    """Stratified by class. Unlike in the paper, a patient's films stay together."""
    labels, groups = [film.label for film in films], [film.group for film in films]
    if min(len({film.group for film in films if film.label == label}) for label in FILMS) < FOLDS:
        raise LungateError(f"{FOLDS} folds need {FOLDS} patients of each class outside the test split")

    def chosen(picks: Array) -> list[Film]:
        return [films[pick] for pick in picks]

    for learned, tested in StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0).split(labels, labels, groups):
        yield chosen(learned), chosen(tested)
