"""Lungate beside two usual serving stacks and its own baseline: the same cores, files and client."""

import json
import statistics
from contextlib import ExitStack
from itertools import product

import click
import numpy as np
from matplotlib.figure import Figure

from benchmarks import files
from benchmarks.contenders import BASELINE, CONTENDERS
from benchmarks.timing import measure
from lungate.commands.options import FOLDER
from lungate.machine import keep_freed_memory

AGREEMENT = 0.05  # in probability. A JPEG that is decoded at a reduced size may have its border trimmed elsewhere


@click.command(help=__doc__)
@files.films_option
@click.option("--seconds", default=4.0, help="For each kind of file and number of callers.")
@click.option("--callers", "crowds", multiple=True, default=(1, 8, 64))
@click.option("--contender", "names", multiple=True, default=tuple(CONTENDERS), type=click.Choice(list(CONTENDERS)))
@click.option("--kind", "kinds", multiple=True, default=tuple(files.KINDS), type=click.Choice(list(files.KINDS)))
@click.option("--out", type=FOLDER, default="runs/benchmark", help="For the figures as JSON, and the chart.")
def main(films, seconds, crowds, names, kinds, out):
    keep_freed_memory()
    made, rows = {kind: files.make(kind, films) for kind in kinds}, []
    print("| Contender | File | Callers | Films/s | p50 ms | p99 ms | Peak MB | Calls |\n" + "|---" * 8 + "|")
    with ExitStack() as stack:
        # They take short turns, because a machine's speed drifts over minutes.
        running = {name: stack.enter_context(CONTENDERS[name]()) for name in names}
        for kind, contents in made.items():
            answers = {name: list(map(send, contents)) for name, (_, send) in running.items()}  # a warm-up, too
            answers.pop(BASELINE, None)  # it has other weights
            gap = np.ptp(list(answers.values()), axis=0).max() if answers else 0
            assert gap <= AGREEMENT, f"the contenders differ by {gap:.3f} on {kind}"
            for callers, (name, (servers, send)) in product(crowds, running.items()):
                row = {"contender": name, "file": kind, "callers": callers}
                row |= measure(servers, send, contents, callers, seconds)
                print("| " + " | ".join(map(str, row.values())) + " |", flush=True)
                rows.append(row | {"gap": gap})
    out.mkdir(parents=True, exist_ok=True)
    (out / "serving.json").write_text(json.dumps(rows, indent=1))
    summarise(rows, out)


def summarise(rows, out):
    """Each contender at the number of callers that suits it best."""
    best = {}
    for row in rows:
        rates = best.setdefault(row["contender"], {})
        rates[row["file"]] = max(rates.get(row["file"], 0), row["films_per_second"])
    print(f"\nThe largest difference in probability is {max(row['gap'] for row in rows):.4f}.")
    for ours, theirs in ((a, b) for a in best if a.startswith("Lungate") for b in "AB" if b in best):
        ratios = {kind: rate / best[theirs][kind] for kind, rate in best[ours].items()}
        dicom = statistics.geometric_mean([ratios[kind] for kind in files.DICOM_KINDS if kind in ratios] or [np.nan])
        print(
            f"{ours}: {dicom:.2f}x {theirs} over the DICOM syntaxes; "
            f"least, {min(ratios.values()):.2f}x on {min(ratios, key=ratios.get)}"
        )
    if {"Lungate", BASELINE} <= best.keys():
        beside_baseline(rows, best)
    chart({name: rates for name, rates in best.items() if name != BASELINE}, out)


def beside_baseline(rows, best):
    lone = {(row["contender"], row["file"]): row["p50_ms"] for row in rows if row["callers"] == 1}
    print(f"\n| File | Films/s against {BASELINE} | A lone film's ms, then and now |\n|---|---|---|")
    for kind, rate in best["Lungate"].items():
        waits = ", ".join(str(lone.get((name, kind), "?")) for name in (BASELINE, "Lungate"))
        print(f"| {kind} | {rate / best[BASELINE][kind]:.2f}x | {waits} |")


def chart(best, out):
    figure = Figure((9, 3.6), layout="constrained")
    axes, colours = (
        figure.subplots(),
        {"A": "#b8c2cc", "B": "#75838f", "Lungate": "#0b5c8a", "Lungate, Triton": "#62b0d9"},
    )
    labels = {"A": "A: LitServe, PyTorch", "B": "B: LitServe, ONNX Runtime"}
    for place, (name, rates) in enumerate(best.items()):
        bars = axes.bar(
            np.arange(len(rates)) + 0.21 * place,
            list(rates.values()),
            0.2,
            label=labels.get(name, name),
            color=colours[name],
        )
        axes.bar_label(bars, fmt="%.0f", fontsize=7)
    axes.set_xticks(np.arange(len(rates)) + 0.105 * (len(best) - 1), list(rates), fontsize=9)
    axes.set_ylabel("Films a second")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(out / "throughput.png", dpi=110)


if __name__ == "__main__":
    main()
