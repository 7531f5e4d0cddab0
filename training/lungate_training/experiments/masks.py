"""How well an experiment's U-Net outlines the lungs."""

import numpy as np
import torch

from lungate.pipeline.gate import Pose
from lungate_training.data.crops import standardise
from lungate_training.data.films import Film
from lungate_training.evaluation import statistics
from lungate_training.evaluation.cases import dice_of
from lungate_training.evaluation.tables import Table
from lungate_training.experiments.experiment import Experiment, TrainedModel, with_interval


def dice(experiment: Experiment, unet: TrainedModel, paper: str) -> Table:
    def one(film: Film) -> float:
        image = standardise((picture := film.image()).pixels, unet.model.config.size)
        masks = unet.model(torch.from_numpy(image[None]).to(unet.device))[0][0].cpu().numpy()
        return dice_of(film, picture, Pose(), masks)

    drawn = [film for film in experiment.films if film.split == "test" and film.mask and not film.refusal]
    cells = []
    for unseen in (False, True):
        films = [film for film in drawn if (film.source in experiment.unseen_sources) == unseen]
        cells.append(with_interval(films, statistics.mean(np.array([one(film) for film in films]))))
    return Table(
        "Dice on the test split", ["Recipe", "Paper", "Here", "Unseen sources"], [[unet.folder.name, paper, *cells]]
    )
