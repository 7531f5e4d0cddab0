"""Figures as tables of text, which the terminal and the report both show."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.statistics import show


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def markdown(table: Table) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (table.header, *table.rows)]
    return "\n".join([f"{table.title}:", "", lines[0], "|---" * len(table.header) + "|", *lines[1:], ""])


def words(key: str) -> str:
    spelt = [{"auc": "AUC", "pa": "PA", "randgan": "RANDGAN"}.get(word, word) for word in key.split("_")]
    return (text := " ".join(spelt))[:1].upper() + text[1:]


def tables(figures: Figures) -> list[Table]:
    found = list(_tables(figures)) if "all" in figures else []
    titles = {"gate": "Pictures that must get no score", "unseen": "Sources that the classifiers never saw"}
    found += [
        Table(title, ["Figure", "Value"], list(_flat(figures[key]))) for key, title in titles.items() if key in figures
    ]
    return [table for table in found if table.rows]


def _tables(figures: Figures) -> Iterator[Table]:
    overall, adults, target = figures["all"], figures["adults"], figures["target"]
    rows = [[words(key), _cell(overall[key]), _cell(adults[key])] for key in overall if key != "confusion"]
    yield Table(f"{target} against the rest, at a threshold of {figures['threshold']:.3f}", ["", "All", "Adults"], rows)
    answers = list(overall["confusion"]["positive"])
    rows = [[words(truth), *map(str, row.values())] for truth, row in overall["confusion"].items()]
    yield Table("Confusion matrix", ["", *map(words, answers)], rows)
    yield Table("Not screened", ["Reason", "Films"], list(_flat(figures["not_screened_reasons"])))
    keys = ["films", "positives", "not_screened", "auc", "sensitivity", "specificity", "indeterminate"]
    for grouping, groups in figures["by"].items():
        rows = [[name, *(_cell(group[key]) for key in keys)] for name, group in groups.items()]
        yield Table(f"By {grouping.replace('_', ' ')}", ["", *map(words, keys)], rows)
    rows = [[label, show(share)] for label, share in figures["adults_flagged_by_label"].items()]
    yield Table(f"Adults flagged as {target}", ["Label", "Share"], rows)
    called = sorted({name for row in figures["classes"].values() for name in row})
    rows = [[label, *(str(row.get(name, 0)) for name in called)] for label, row in figures["classes"].items()]
    yield Table("Most probable class, by label", ["Label", *called], rows)
    rows = [
        [r["source"], " against ".join(r["classes"]), r["view"], str(r["films"]), show(r["auc"])]
        for r in figures["inside_sources"]
    ]
    yield Table("Inside one source", ["Source", "Classes", "View", "Films", "AUC"], rows)
    rows = [[source, str(row["films"]), show(row["dice"])] for source, row in figures["dice"].items()]
    yield Table("Lung masks, each in its own style", ["Source", "Films", "Dice"], rows)
    yield Table(
        f"Anomaly scores of adults, {target} against the known classes",
        ["Figure", "Value"],
        list(_flat(figures["anomaly"])),
    )


def _flat(tree: Figures, prefix: str = "") -> Iterator[list[str]]:
    for key, value in tree.items():
        name = f"{prefix}: {key}" if prefix else words(key)
        if isinstance(value, dict) and "low" not in value:
            yield from _flat(value, name)
        else:
            yield [name, _cell(value)]


def _cell(value: Any) -> str:
    if value is None or isinstance(value, dict):
        return show(value)  # type: ignore[arg-type]
    return f"{value:.3f}" if isinstance(value, float) else ", ".join(value) if isinstance(value, list) else str(value)
