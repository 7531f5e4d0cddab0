"""How hard a release is to fool: its answers on altered films, on parts of films, and on children with no age."""

import csv
from collections import Counter
from pathlib import Path

import click
import numpy as np
from PIL import ImageOps
from tests.kit import alterations

import lungate
from lungate.results.extent import OPACITY
from lungate_training.data.films import patient_hash, split_of


def answer(result):
    """The opacity's decision, or the target's in a release without that finding. None if it is not firm."""
    if not result.scores or result.scores.doubts:
        return None
    return result.findings[OPACITY].decision if OPACITY in result.findings else result.scores.decision


def causes(results):
    found = Counter(result.reason_code for result in results if not result.scores)
    found.update(notice.code for result in results for notice in result.notices if notice.text not in result.warnings)
    return ", ".join(f"{code} {count}" for code, count in found.most_common())


def choose(rows, count):
    """Adults of as many patients: half of them normal, and the rest with COVID-19 or another pneumonia."""
    adults = {row["patient"]: row for row in rows if row["age_group"] != "child"}
    ordered = [adults[patient] for patient in sorted(adults, key=lambda patient: patient_hash(f"{patient}."))]
    wanted = {"normal": count // 2, "covid": count // 4, "pneumonia": count // 4}
    return [row for label, most in wanted.items() for row in [row for row in ordered if row["label"] == label][:most]]


def altered(screen, films, rng):
    clean = screen(films, pictures=["mask"])
    print("| Change | Stay firm | Firm answers that flip | `decision` flips | Extent moves by | Doubts and refusals |")
    print("|---|---|---|---|---|---|")
    for change in alterations.CHANGES:
        results = screen([change(rng, film) for film in films])
        pairs = [(before, after) for before, after in zip(clean, results, strict=True) if answer(before)]
        firm = [(before, after) for before, after in pairs if answer(after)]
        flips = sum(answer(before) != answer(after) for before, after in firm)
        decisions = sum(before.scores.decision != after.scores.decision for before, after in firm)
        moves = [abs(before.extent.total - after.extent.total) for before, after in firm if before.extent]
        cells = f"{len(firm)} of {len(pairs)}", flips, decisions, f"{np.mean(moves or [0]):.2f}", causes(results)
        print(f"| {change.__name__} | {' | '.join(map(str, cells))} |", flush=True)

    mirrored = screen([ImageOps.mirror(film) for film in films])
    print(f"\nMirrored films with a firm answer: {sum(bool(answer(result)) for result in mirrored)} of {len(films)}")
    doubles = [alterations.side_by_side(film, films[at - 1]) for at, film in enumerate(films)]
    for name, pictures in (("Half chests", [alterations.half(rng, film) for film in films]), ("Pairs", doubles)):
        results = screen(pictures)
        print(f"{name} scored: {sum(bool(result.scores) for result in results)} of {len(films)} ({causes(results)})")
    cut = [
        alterations.without_bases(film, result.pictures["mask"])
        for film, result in zip(films, clean, strict=True)
        if result.scores
    ]
    cleared = sum(answer(result) in ("absent", "not_suspected") for result in screen(cut))
    print(f"Firm all-clears with the bases cut off: {cleared} of {len(cut)}")


def unaltered(screener, rows):
    results = list(screener.screen_many(row["path"] for row in rows))
    for name, is_child in (("Children", True), ("Adults", False)):
        own = [result for row, result in zip(rows, results, strict=True) if (row["age_group"] == "child") == is_child]
        print(f"{name} with no age, {len(own)} films: {causes(own)}")


@click.command()
@click.argument("manifest", type=click.Path(exists=True, path_type=Path))
@click.option("--repository", type=click.Path(exists=True, path_type=Path))
@click.option("--split", default="test", show_default=True)
@click.option("--films", "count", default=100, show_default=True, help="How many to alter.")
def main(manifest, repository, split, count):
    with manifest.open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["patient"] and split_of(row["patient"]) == split]
    rows = [row | {"path": manifest.parent / row["path"]} for row in rows]
    with lungate.Screener(repository=repository) as screener:

        def screen(films, **asks):
            return list(screener.screen_many(map(alterations.save, films), **asks))

        altered(screen, [alterations.open_film(row["path"]) for row in choose(rows, count)], np.random.default_rng(0))
        unaltered(screener, rows)


if __name__ == "__main__":
    main()
