"""Made-up films side by side, to be looked at."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from lungate.arrays import Array


def contact_sheet(rows: Mapping[str, Sequence[Array]], file: Path) -> None:
    columns = max(map(len, rows.values()))
    figure = Figure((1.2 * columns + 0.2, 1.45 * len(rows)), layout="constrained")
    for axes, (title, pictures) in zip(figure.subplots(len(rows), squeeze=False)[:, 0], rows.items(), strict=True):
        axes.imshow(np.hstack(pictures), cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, loc="left", fontsize=9)
        axes.set_axis_off()
    figure.savefig(file, dpi=100)
