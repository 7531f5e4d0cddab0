"""How far one film's COVID probability moves between the forms that it can be written in."""

import random

import click
import numpy as np
from tests.kit import forms
from tests.kit.processes import Service

from lungate.client import Client
from lungate.commands.options import data_option
from lungate.machine import cores
from lungate.parallel import in_order
from lungate_training.data.films import load_films


@click.command(help=__doc__)
@data_option()
@click.option("--count", default=50)
@click.option("--split", default="test")
@click.option("--repository")
def main(data, count, split, repository):
    adults = [film for film in load_films(data) if film.split == split and not film.child]
    random.Random(0).shuffle(adults)
    # Half are COVID films, since a probability near 0 has no room to move.
    chosen = [
        film for side in (True, False) for film in [f for f in adults if (f.label == "covid") == side][: count // 2]
    ]
    writers = forms.LOSSLESS | forms.LOSSY

    def gaps(film):
        pixels = forms.enlarge(film.image().pixels, (1300, 1200))
        plain, *others = (client.screen(write(pixels)).scores for write in (forms.dicom, *writers.values()))
        return [
            abs(other.probability - plain.probability) if other and plain else float(other is not plain)
            for other in others
        ]

    with (
        Service("serve", *(["--repository", repository] if repository else [])) as server,
        Client(server.address) as client,
    ):
        found = np.array(list(in_order(gaps, chosen, cores())))
    print("| Form | 95th percentile | Largest | Allowed |\n|---|---|---|---|")
    for name, column in zip(writers, found.T, strict=True):
        print(
            f"| {name} | {np.percentile(column, 95):.4f} | {column.max():.4f} | "
            f"{0.02 if name in forms.LOSSLESS else 0.05} |"
        )


if __name__ == "__main__":
    main()
