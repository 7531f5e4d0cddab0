"""The part of a film that cannot run side by side: the time for which it holds the GIL of the gateway's own process.

py-spy samples whether the GIL is held. The gateway gets a core to itself, so that no holder is kept waiting for one.
Today's gateway is measured as on a GPU server, with decoders and workers that need no cores: see instant/. For Linux,
with the right to trace a child process, and an idle machine.
"""

import os
import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import click
import psutil
from tests.kit.load import Load
from tests.kit.processes import run

from benchmarks import files
from benchmarks.contenders import BASELINE, baseline, gateway
from lungate.client import Client
from lungate.machine import keep_freed_memory

KINDS = ("512 px JPEG", "512 px DICOM", "Uncompressed")
SAMPLES_PER_SECOND = 400


def pin(process, cores):
    for thread in process.threads():
        os.sched_setaffinity(thread.id, cores)
        os.sched_setscheduler(thread.id, os.SCHED_BATCH, os.sched_param(0))  # waking it then interrupts no other


def gil_share(pid, seconds):
    with tempfile.NamedTemporaryFile() as out:
        options = "--gil", "--idle", "--nonblocking", "--format", "raw", "--rate", SAMPLES_PER_SECOND
        spy = Path(sys.executable).with_name("py-spy")
        printed = run(spy, "record", "--pid", pid, "--duration", seconds, *options, "--output", out.name).stdout
        # Each stack ends with its count. One that was read while it changed may be garbled, and hold line breaks.
        held = sum(map(int, re.findall(r" (\d+)$", Path(out.name).read_text(errors="replace"), re.MULTILINE)))
    # A sample fails when the stack changes as it is read, which only the GIL's holder can bring about.
    failed = int(re.search(r"Errors: (\d+)", printed)[1])
    return (held + failed) / (seconds * SAMPLES_PER_SECOND)


def measure(server, send, contents, callers, seconds):
    """Milliseconds for a film: with the GIL held, and of processor time in the event loop and in the whole process."""

    def counters():
        films = server.metric("lungate_requests_total", outcome="screened")
        loop = next(thread for thread in process.threads() if thread.id == process.pid)
        return films, time.perf_counter(), loop.user_time + loop.system_time, sum(process.cpu_times()[:2])

    process = server.family()[0]
    started = counters()[0]
    with Load(send, contents, callers) as load:
        server.wait_for(lambda: counters()[0] >= started + 16)
        before = counters()
        share = gil_share(process.pid, seconds)
        films, elapsed, loop, whole = (now - then for now, then in zip(counters(), before, strict=True))
    assert not load.failures, load.failures[0]
    return [1000 * seconds / films for seconds in (share * elapsed, loop, whole)]


@click.command(help=__doc__)
@files.films_option
@click.option("--seconds", default=10, help="For each gateway and row.")
@click.option("--kind", "kinds", multiple=True, default=KINDS, type=click.Choice(list(files.KINDS)))
@click.option("--baseline/--no-baseline", "with_baseline", default=True)
def main(films, seconds, kinds, with_baseline):
    keep_freed_memory()
    made = {kind: files.make(kind, films) for kind in kinds}
    own, *others = allowed = psutil.Process().cpu_affinity()
    print("| Gateway | File | Call | GIL ms | Event loop ms | Process ms |\n" + "|---" * 6 + "|")
    path = os.pathsep.join([str(Path(__file__).with_name("instant")), *sys.path])
    gateways = {"Lungate": partial(gateway, env={"PYTHONPATH": path})}
    if with_baseline:
        gateways[BASELINE] = baseline
    for name, start in gateways.items():
        with start() as ([server], send), Client(server.address) as client:
            for process in (psutil.Process(), *server.family()[1:]):
                pin(process, others)
            pin(server.family()[0], [own])
            for kind, contents in made.items():
                calls = {
                    "Screen": (send, contents, 64),
                    "ScreenStream": (lambda many, client=client: list(client.screen_many(many)), [contents * 32], 1),
                }
                for call, load in calls.items():
                    figures = " | ".join(f"{ms:.2f}" for ms in measure(server, *load, seconds))
                    print(f"| {name} | {kind} | {call} | {figures} |", flush=True)
        pin(psutil.Process(), allowed)


if __name__ == "__main__":
    main()
