"""Figures as tables of text, which the terminal and the report both show."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lungate_training.evaluation.bootstrap import show
from lungate_training.evaluation.figures import Figures

_ACRONYMS = {"auc", "pa", "randgan"}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def markdown(table: Table) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (table.header, *table.rows)]
    return "\n".join([f"{table.title}:", "", lines[0], "|---" * len(table.header) + "|", *lines[1:], ""])


def words(key: str) -> str:
    text = " ".join(word.upper() if word in _ACRONYMS else word for word in key.split("_"))
    return text[:1].upper() + text[1:]


def tables(figures: Figures) -> list[Table]:
    found = list(_target_tables(figures)) if "all" in figures else []
    if "findings" in figures:
        found += _finding_tables(figures["findings"])
        opacity = figures.get("opacity", {})
        for key, title in (
            ("extent", "Extent of opacity, from 0 to 8"),
            ("map", "The opacity map"),
            ("against_normal", "Opacity against normal films"),
        ):
            found.append(Table(title, ["Figure", "Value"], list(_flat_by_source(opacity.get(key, {})))))
        found.append(Table("Not screened", ["Reason", "Films"], list(_flat(figures["not_screened_reasons"]))))
        rows = [[source, str(row["films"]), show(row["dice"])] for source, row in figures.get("dice", {}).items()]
        found.append(Table("Lung masks, each in its own style", ["Source", "Films", "Dice"], rows))
    titles = {"gate": "Pictures that must get no score", "unseen": "Sources that the classifiers never saw"}
    for key, title in titles.items():
        found.append(Table(title, ["Figure", "Value"], list(_flat(figures.get(key, {})))))
    return [table for table in found if table.rows]


def _target_tables(figures: Figures) -> Iterator[Table]:
    overall, adults, target = figures["all"], figures["adults"], figures["target"]
    rows = [[words(key), _cell(overall[key]), _cell(adults[key])] for key in overall if key != "confusion"]
    yield Table(f"{target} against the rest, at a threshold of {figures['threshold']:.3f}", ["", "All", "Adults"], rows)
    answers = list(overall["confusion"]["positive"])
    rows = [[words(truth), *map(str, row.values())] for truth, row in overall["confusion"].items()]
    yield Table("Confusion matrix", ["", *map(words, answers)], rows)
    for grouping, groups in figures["by"].items():
        if len(groups) > 1:
            yield _by_row(f"By {grouping.replace('_', ' ')}", groups)
    rows = [[label, show(share)] for label, share in figures["adults_flagged_by_label"].items()]
    yield Table(f"Adults flagged as {target}", ["Label", "Share"], rows)
    if "classes" not in figures:  # as for a table of scores
        return
    called = sorted({name for row in figures["classes"].values() for name in row})
    rows = [[label, *(str(row.get(name, 0)) for name in called)] for label, row in figures["classes"].items()]
    yield Table("Most probable class, by label", ["Label", *called], rows)
    rows = [
        [row["source"], " against ".join(row["classes"]), row["view"], str(row["films"]), show(row["auc"])]
        for row in figures["inside_sources"]
    ]
    yield Table("Inside one source", ["Source", "Classes", "View", "Films", "AUC"], rows)
    title = f"Anomaly scores of adults, {target} against the known classes"
    yield Table(title, ["Figure", "Value"], list(_flat(figures["anomaly"])))


def _finding_tables(findings: Figures) -> Iterator[Table]:
    yield _by_row("Each finding against the rest", {name: each["all"] for name, each in findings.items()})
    for grouping in dict.fromkeys(name for each in findings.values() for name in each["by"]):
        groups: Figures = {}
        for name, each in findings.items():
            if len(each["by"][grouping]) > 1:
                groups |= {f"{name}, {value}": group for value, group in each["by"][grouping].items()}
        yield _by_row(f"Findings by {grouping.replace('_', ' ')}", groups)


def _by_row(title: str, groups: Figures) -> Table:
    keys = ["films", "positives", "not_screened", "auc", "sensitivity", "specificity", "indeterminate"]
    rows = [[name, *(_cell(group[key]) for key in keys)] for name, group in groups.items()]
    return Table(title, ["", *map(words, keys)], rows)


def _flat(tree: Figures, prefix: str = "") -> Iterator[list[str]]:
    for key, value in tree.items():
        name = f"{prefix}: {key}" if prefix else words(key)
        if isinstance(value, dict) and "low" not in value:
            yield from _flat(value, name)
        else:
            yield [name, _cell(value)]


def _flat_by_source(sources: Figures) -> Iterator[list[str]]:
    for source, figures in sources.items():
        for key, value in figures.items():
            yield [f"{source}: {key.replace('_', ' ')}", _cell(value)]


def _cell(value: Any) -> str:
    if value is None or isinstance(value, dict):
        return show(value)  # type: ignore[arg-type]
    if isinstance(value, list):
        return ", ".join(value)
    return f"{value:.3f}" if isinstance(value, float) else str(value)
