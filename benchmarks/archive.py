"""Small films from a zip to Parquet, through three kills, beside `lungate screen --json` on a folder. For Linux."""

import re
import signal
import tempfile
import time
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import click
import numpy as np
import psutil
from pyarrow import compute, parquet
from pydicom import uid
from tests.kit import forms
from tests.kit.processes import LUNGATE, Process

from lungate.releases.fusion import Fusion
from lungate.releases.manifest import Heads
from lungate.releases.publishing import publish
from lungate.releases.repository import Repository, locate

KILLS = 3
FIRST_UID = 10**9


@dataclass
class Run:
    """One run of the command, with its decoders."""

    log: str = ""
    status: int = 0
    seconds: float = 0
    processor_seconds: float = 0
    megabytes: list[float] = field(default_factory=list)


def watch(arguments, stop_after=None):
    """Runs `lungate screen` to its end, or until it has had `stop_after` seconds of processor time."""
    run, spent, started = Run(), {}, time.perf_counter()
    with Process(*LUNGATE, "screen", *arguments) as command:
        while command.process.poll() is None:
            for member in command.family():
                with suppress(psutil.Error):
                    spent[member.pid] = sum(member.cpu_times()[:2])
            run.processor_seconds, run.seconds = sum(spent.values()), time.perf_counter() - started
            if run.seconds > len(run.megabytes):  # once a second, since reading memory maps takes time
                run.megabytes.append(command.megabytes())
            if stop_after and run.processor_seconds > stop_after:
                command.process.send_signal(signal.SIGKILL)
                command.process.wait()
            time.sleep(0.2)
        run.log, run.status = command.log, command.process.returncode
    return run


def make_films(count):
    """DICOM files of 256 x 256 pixels in JPEG, each with a UID of its own, and their names."""
    first = f"2.25.{FIRST_UID}"
    pixels = [forms.eight_bit(forms.enlarge(forms.sample(), (256, 256), seed=seed)) for seed in range(16)]
    files = [forms.dicom(each, uid.JPEGBaseline8Bit, SOPInstanceUID=first) for each in pixels]
    for number in range(count):
        own = f"2.25.{FIRST_UID + number}"
        yield f"{number // 1000:04}/IM{number:07}", files[number % len(files)].replace(first.encode(), own.encode())


def light_release(folder):
    """The starter's segmenter and its smallest classifier. With less work for a film, the table's cost weighs more."""
    home, starter = locate(None, None)
    classes = starter.heads.classes
    count = len(classes.names)
    fusion = Fusion(weights=np.eye(count)[None], bias=np.zeros(count))
    heads = Heads(classes=classes.model_copy(update={"fusion": fusion, "given_opacity": None}))
    models = tuple(model for model in starter.models if model.name in ("segmenter", "classifier"))
    publish(home, starter.derived("light", models=models, heads=heads), Repository(folder))
    return folder


def plain_cost(folder, count, start, options):
    """The seconds that `screen --json` takes for each film, by the clock and of the processor, without its `start`."""
    run = watch([folder, "--json", *options])
    assert run.status == 0, run.log[-2000:]
    return (run.seconds - start.seconds) / count, (run.processor_seconds - start.processor_seconds) / count


def measure(home, count, sample, options=()):
    with zipfile.ZipFile(home / "films.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, film in make_films(count):
            archive.writestr(name, film)
    for name, film in make_films(sample):
        (file := home / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(film)

    # The plain command is timed before each run, so that both meet the same machine.
    start, plain, runs = watch([file, "--json", *options]), [], []
    for number in range(KILLS + 1):
        plain.append(plain_cost(home / "folder", sample, start, options))
        share = start.processor_seconds + plain[0][1] * count / (KILLS + 2)
        arguments = [home / "films.zip", "--out", home / "results.parquet", *options]
        runs.append(watch(arguments, stop_after=share if number < KILLS else None))
    assert [run.status for run in runs] == [-signal.SIGKILL] * KILLS + [0], runs[-1].log

    table = parquet.read_table(home / "results.parquet", columns=["instance_uid", "outcome"])
    clock, processor = (sum(costs) / len(costs) for costs in zip(*plain, strict=True))
    done = [re.search(r"besides ([\d,]+) that are done", run.log) for run in runs[1:]]
    return {
        "rows": len(table),
        "distinct films": compute.count_distinct(table["instance_uid"]).as_py(),
        "screened": table["outcome"].to_pylist().count("screened"),
        "done at each kill": [int(found[1].replace(",", "")) if found else 0 for found in done],
        "films a second, plain": round(1 / clock, 1),
        "films a second, to the table": round(count / sum(run.seconds for run in runs), 1),
        "processor ms a film, plain": round(1000 * processor, 2),
        "processor ms a film, to the table": round(1000 * sum(run.processor_seconds for run in runs) / count, 2),
        "MB in each run, after a quarter, a half and three quarters": [
            [round(run.megabytes[len(run.megabytes) * part // 4]) for part in (1, 2, 3)] for run in runs
        ],
        "MB at most": round(max(max(run.megabytes) for run in runs)),
    }


@click.command(help=__doc__)
@click.option("--films", default=100_000, help="How many the zip holds.")
@click.option("--sample", default=2000, help="How many the folder holds.")
@click.option("--light", is_flag=True, help="Use only two of the starter's five models.")
def main(films, sample, light):
    with tempfile.TemporaryDirectory() as home:
        options = ["--repository", light_release(Path(home, "light"))] if light else []
        for name, figure in measure(Path(home), films, sample, options).items():
            print(f"{name}: {figure}")


if __name__ == "__main__":
    main()
