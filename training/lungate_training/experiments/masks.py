"""How well an experiment's U-Net outlines the lungs."""

import numpy as np

from lungate.pipeline.preprocess import find_lungs
from lungate_training.data.films import Film
from lungate_training.engine.segmenters import open_segmenter
from lungate_training.evaluation.bootstrap import estimate, show
from lungate_training.evaluation.cases import dice_of
from lungate_training.evaluation.tables import Table
from lungate_training.experiments.experiment import Experiment, bootstrap_of
from lungate_training.experiments.trained import TrainedModel


def dice(experiment: Experiment, unet: TrainedModel, paper: str) -> Table:
    segmenter = open_segmenter(unet.folder)

    def one(film: Film) -> float:
        return dice_of(film, find_lungs(segmenter.segment, segmenter.input, film.image()))

    drawn = [film for film in experiment.films if film.split == "test" and film.mask and not film.refusal]
    cells = []
    for unseen in (False, True):
        films = [film for film in drawn if (film.source in experiment.unseen_sources) == unseen]
        values = np.array([one(film) for film in films])
        cells.append(show(estimate(bootstrap_of(films).mean(values, np.ones(len(films), bool)))))
    return Table(
        "Dice on the test split", ["Recipe", "Paper", "Here", "Unseen sources"], [[unet.folder.name, paper, *cells]]
    )
