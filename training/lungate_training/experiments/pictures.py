"""What the experiments' networks draw: masks, which are measured, and made-up films, which are looked at."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from lungate.gate import Pose
from lungate.imaging.lungs import standardise
from lungate.imaging.picture import Array
from lungate_training.data.films import Film
from lungate_training.evaluation import statistics
from lungate_training.evaluation.cases import dice_of
from lungate_training.evaluation.tables import Table
from lungate_training.experiments.lab import Lab, Run, with_interval


def dice(lab: Lab, unet: Run, paper: str) -> Table:
    def one(film: Film) -> float:
        image = standardise((picture := film.picture()).pixels, unet.model.config.size)
        masks = unet.model(torch.from_numpy(image[None]).to(unet.device))[0][0].cpu().numpy()
        return dice_of(film, picture, Pose(), masks)

    drawn = [film for film in lab.films if film.split == "test" and film.mask and not film.refusal]
    cells = []
    for unseen in (False, True):
        films = [film for film in drawn if (film.source in lab.unseen_sources) == unseen]
        cells.append(with_interval(films, statistics.mean(np.array([one(film) for film in films]))))
    return Table(
        "Dice on the test split", ["Recipe", "Paper", "Here", "Unseen sources"], [[unet.folder.name, paper, *cells]]
    )


def contact_sheet(rows: Mapping[str, Sequence[Array]], file: Path) -> None:
    columns = max(map(len, rows.values()))
    figure = Figure((1.2 * columns + 0.2, 1.45 * len(rows)), layout="constrained")
    for axes, (title, pictures) in zip(figure.subplots(len(rows), squeeze=False)[:, 0], rows.items(), strict=True):
        axes.imshow(np.hstack(pictures), cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, loc="left", fontsize=9)
        axes.set_axis_off()
    figure.savefig(file, dpi=100)
