"""Join the public tables of lung opacity into one manifest.

python -m lungate_training.data.public_opacity FOLDER opacity.csv
"""

import csv
import os
from collections import defaultdict
from pathlib import Path

import click

from lungate.results.extent import OPACITY
from lungate_training.data.opacity import OPACITY_COLUMNS

Cells = dict[str, str]


def join_tables(folder: Path, manifest: Path) -> int:
    """Write every film of full.csv with its labels of opacity, and say how many there are."""
    films = _read(folder / "full.csv")
    scores = {row["path"]: _from_readers(row) for row in _read(folder / "ralo.csv")}
    # A total without sides is never trained on, so these stay a test of another hospital's readers.
    totals = {row["path"]: row["cohen_extent_0_8"] for row in _read(folder / "severity.csv")}
    boxes = defaultdict(list)
    for row in _read(folder / "boxes.csv"):
        if row["finding"] == "Lung Opacity":
            boxes[row["path"]].append(" ".join(row[name] for name in "xywh"))

    for film in films:
        path = film["path"]
        film |= {"total_extent": totals.get(path, ""), "opacity_boxes": "; ".join(boxes[path])}
        film |= scores.get(path, {})
        if film["source"] == "nih_rsna":  # its radiologists boxed every opacity, so a film without a box has none
            film[OPACITY] = "1" if boxes[path] else "0"
        for name in ("path", "mask"):
            if film.get(name):
                film[name] = os.path.relpath(folder.resolve() / film[name], manifest.parent.resolve())

    with manifest.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys([*films[0], OPACITY, *OPACITY_COLUMNS])))
        writer.writeheader()
        writer.writerows(films)
    return len(films)


def _from_readers(row: Cells) -> Cells:
    """The mean of RALO's two readers. The finding is known only where they agree on it."""
    right, left = ([float(row[f"{side}_extent_r{reader}"]) for reader in (1, 2)] for side in ("right", "left"))
    cells = {"right_extent": f"{sum(right) / 2:g}", "left_extent": f"{sum(left) / 2:g}"}
    first, second = (sum(lungs) > 0 for lungs in zip(right, left, strict=True))
    if first == second:
        cells[OPACITY] = "1" if first else "0"
    return cells


def _read(table: Path) -> list[Cells]:
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
    except OSError as error:
        raise click.ClickException(f"{table}: {error.strerror}") from error
    if not rows:
        raise click.ClickException(f"{table} has no rows")
    return rows


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("manifest", type=click.Path(dir_okay=False, path_type=Path))
def command(folder: Path, manifest: Path) -> None:
    """Join full.csv, ralo.csv, boxes.csv and severity.csv of FOLDER into the new file MANIFEST."""
    if manifest.exists():
        raise click.ClickException(f"{manifest} exists: remove it, or choose another name")
    manifest.parent.mkdir(parents=True, exist_ok=True)
    try:
        click.echo(f"Wrote {join_tables(folder, manifest)} films to {manifest}")
    except KeyError as error:
        raise click.ClickException(f"a table in {folder} lacks the column {error}") from error


if __name__ == "__main__":
    command()
