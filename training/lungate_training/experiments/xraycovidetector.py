"""A plain U-Net cuts out the lungs, and VGG-16 goes from ImageNet by way of pneumonia to COVID."""

from collections.abc import Iterator

from lungate_training.evaluation import statistics
from lungate_training.evaluation.tables import Table
from lungate_training.experiments.lab import UNSEEN, Lab, with_interval
from lungate_training.experiments.masks import dice


def run(lab: Lab) -> Iterator[Table]:
    unet = lab.train("unet")
    yield dice(lab, unet, paper="-")

    first = lab.train("vgg16-pneumonia", segmenter=unet.folder)
    trained = lab.train("vgg16-covid", segmenter=unet.folder, init=first.folder)
    films = lab.split("test")
    truth, called = trained.answers(films)
    sensitivity, specificity = (statistics.mean(called == side, truth == side) for side in (0, 1))
    # The paper tests on as many positives as negatives, so its accuracy is a balanced one.
    ours = [
        with_interval(films, each) for each in (statistics.balanced_accuracy(truth, called), sensitivity, specificity)
    ]
    rows = [["Paper", "0.93", "0.96", "0.90", "-", "-"], ["Here", *ours, *lab.unseen(trained)]]
    yield Table("COVID against the rest", ["", "Balanced accuracy", "Sensitivity", "Specificity", *UNSEEN], rows)
