"""A plain U-Net cuts out the lungs, and VGG-16 goes from ImageNet by way of pneumonia to COVID."""

from collections.abc import Iterator

from lungate_training.evaluation.bootstrap import estimate, show
from lungate_training.evaluation.tables import Table
from lungate_training.experiments.experiment import UNSEEN, Experiment, bootstrap_of
from lungate_training.experiments.masks import dice


def run(experiment: Experiment) -> Iterator[Table]:
    unet = experiment.train(experiment.recipe("unet"))
    yield dice(experiment, unet, paper="-")

    first = experiment.train(experiment.recipe("vgg16-pneumonia"), segmenter=unet)
    trained = experiment.train(experiment.recipe("vgg16-covid"), segmenter=unet, init=first)
    films = experiment.split("test")
    truth, called = trained.answers(films)
    bootstrap = bootstrap_of(films)
    sensitivity, specificity = (bootstrap.share(called == side, truth == side) for side in (0, 1))
    # The paper tests on as many positives as negatives, so its accuracy is a balanced one.
    ours = [show(estimate(draws)) for draws in ((sensitivity + specificity) / 2, sensitivity, specificity)]
    rows = [["Paper", "0.93", "0.96", "0.90", "-", "-"], ["Here", *ours, *experiment.unseen(trained)]]
    yield Table("COVID against the rest", ["", "Balanced accuracy", "Sensitivity", "Specificity", *UNSEEN], rows)
