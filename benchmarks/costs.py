"""Where Lungate's own time goes: one caller, one core against two, a cold start, and a large folder. For Linux."""

import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import psutil
from tests.kit.processes import LUNGATE, Process, lungate

from benchmarks import files
from benchmarks.contenders import gateway
from benchmarks.timing import measure, processor_seconds
from lungate.machine import keep_freed_memory

STAGES = ("queue", "decode", "batch", "segment", "crop", "score", "answer")


def one_caller(films):
    contents = files.make("Uncompressed", films)
    with gateway() as (servers, send):
        measure(servers, send, contents, 1, 1)
        print("One caller, uncompressed:", measure(servers, send, contents, 1, 8))
        mean = [
            [servers[0].metric(f"lungate_stage_seconds_{part}", stage=stage) for part in ("sum", "count")]
            for stage in STAGES
        ]
        print(
            "  ms by stage:",
            {stage: round(1000 * total / count, 1) for stage, (total, count) in zip(STAGES, mean, strict=True)},
        )


def scaling(films):
    """The client is held to the server's cores, so that one core does not get a second for free."""
    contents = [content for kind in list(files.DICOM_KINDS)[1:] for content in files.make(kind, films, 2)]
    allowed, rates = psutil.Process().cpu_affinity(), []
    for count in (1, 2):
        psutil.Process().cpu_affinity(allowed[:count])
        with gateway() as ([server], send):
            measure([server], send, contents, 8, 1)
            before = processor_seconds(server)
            rates.append(measure([server], send, contents, 8, 12)["films_per_second"])
            own, decoders, workers = np.subtract(processor_seconds(server), before)
            print(
                f"{count} core(s), compressed: {rates[-1]} films/s; "
                f"the decoders and workers take {(decoders + workers) / (own + decoders + workers):.0%}"
            )
    psutil.Process().cpu_affinity(allowed)
    print(f"  two cores give {rates[1] / rates[0]:.2f}x one")


def cold_start(films, folder):
    (folder / "one.dcm").write_bytes(files.make("Uncompressed", films, 1)[0])
    for arguments in (["--help"], ["screen", folder / "one.dcm"]):
        times = []
        for _ in range(7):
            started = time.perf_counter()
            lungate(*arguments)
            times.append(time.perf_counter() - started)
        print(f"lungate {arguments[0]}: {statistics.median(times):.2f} s")


def large_folder(films, folder, count):
    contents = files.make("512 px DICOM", films)
    with gateway() as (servers, send):
        print("The gateway on 512 px films:", measure(servers, send, contents, 8, 6)["films_per_second"], "films/s")
    (folder := folder / "many").mkdir()
    for number in range(count):
        file = folder / str(number)
        file.write_bytes(contents[number]) if number < len(contents) else file.hardlink_to(
            folder / str(number % len(contents))
        )
    started, sizes = time.perf_counter(), []
    with Process(*LUNGATE, "screen", "--json", folder) as command:
        while command.process.poll() is None:
            sizes.append(command.megabytes())
            with suppress(subprocess.TimeoutExpired):
                command.process.wait(2)
        rate = command.log.count('"screened"') / (time.perf_counter() - started)
    print(
        f"A folder of {count}: {rate:.1f} films/s; "
        f"{sizes[len(sizes) // 10 + 1]:.0f} MB early, and {max(sizes):.0f} MB at most"
    )


@click.command(help=__doc__)
@files.films_option
@click.option("--folder-films", default=10_000)
@click.argument("parts", nargs=-1, type=click.Choice(["caller", "cores", "start", "folder"]))
def main(films, folder_films, parts):
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        steps = {
            "caller": lambda: one_caller(films),
            "cores": lambda: scaling(films),
            "start": lambda: cold_start(films, Path(folder)),
            "folder": lambda: large_folder(films, Path(folder), folder_films),
        }
        for part in parts or steps:
            steps[part]()


if __name__ == "__main__":
    main()
