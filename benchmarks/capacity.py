"""What a film costs in each process of a gateway, and from that the cores, GPUs and replicas that a site needs."""

import math

import click
import numpy as np

from benchmarks import files
from benchmarks.contenders import gateway
from benchmarks.timing import measure, processor_seconds
from lungate.machine import keep_freed_memory

KINDS = ("512 px JPEG", "Uncompressed", "JPEG Lossless")
YEAR, WEEK = 365 * 86400, 7 * 86400
PEAK = 4  # the busiest hour, against the mean
SITES = {
    "A hospital, 100,000 films a year": PEAK * 100_000 / YEAR,
    "A region, 5 million a year": PEAK * 5e6 / YEAR,
    "100 million a year": PEAK * 100e6 / YEAR,
    "An archive of 100 million, in one week": 100e6 / WEEK,
}
UTILISATION = 0.6  # at which the chart's autoscalers add replicas
REPLICA_CORES = 8
GPU_FILMS_PER_SECOND = 2036  # an H100 on batches of 16


def costs(server, send, contents, seconds):
    """Processor milliseconds for a film: the gateway's own process, decoding, the networks, and the rest."""

    def counters():
        parts = [server.metric("lungate_worker_seconds_total", part=part) for part in ("networks", "pipeline")]
        return np.array([*processor_seconds(server), *parts])

    list(map(send, contents))
    before = counters()
    films = measure([server], send, contents, 16, seconds)["calls"]
    own, decoding, workers, networks, pipeline = counters() - before
    share = networks / (networks + pipeline)
    return 1000 * np.array([own, decoding, workers * share, workers * (1 - share)]) / films


def needs(rate, ms):
    """Cores, and the replicas that hold them, with one more so that any may be lost."""
    cores = math.ceil(rate * ms / 1000 / UTILISATION)
    return f"{cores} | {math.ceil(cores / REPLICA_CORES) + 1}"


@click.command(help=__doc__)
@files.films_option
@click.option("--seconds", default=8.0, help="For each kind of file.")
def main(films, seconds):
    keep_freed_memory()
    print(
        "| Processor ms for a film | Gateway's process | Decoding | Networks | Cropping and scoring |\n"
        + "|---" * 5
        + "|"
    )
    with gateway() as ([server], send):
        found = {kind: costs(server, send, files.make(kind, films), seconds) for kind in KINDS}
    for kind, parts in found.items():
        print(f"| {kind} | {' | '.join(f'{ms:.1f}' for ms in parts)} |")

    own, decoding, networks, rest = found["JPEG Lossless"]
    print("\n| Computed, for JPEG Lossless | Peak films/s | Cores | Replicas | With a GPU: cores | Replicas | GPUs |")
    print("|---" * 7 + "|")
    for site, rate in SITES.items():
        gpus = math.ceil(rate / GPU_FILMS_PER_SECOND / UTILISATION) + 1
        alone, beside_gpu = (needs(rate, own + decoding + rest + ms) for ms in (networks, 0))
        print(f"| {site} | {rate:.3g} | {alone} | {beside_gpu} | {gpus} |")


if __name__ == "__main__":
    main()
