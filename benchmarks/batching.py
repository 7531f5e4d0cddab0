"""The gateway in front of a real Triton whose models take as long as an H100 did. See simulated_gpu.py.

It exits with 1 if Triton ran a batch size that it had not warmed up.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import click
from tests.kit.triton import Triton, with_gpu_configs

from benchmarks import files
from benchmarks.contenders import gateway
from benchmarks.timing import measure
from lungate.commands.options import repository_option
from lungate.machine import keep_freed_memory
from lungate.releases import triton_config
from lungate.releases.model import Role
from lungate.releases.repository import locate


def simulated(repository, release, folder):
    with_gpu_configs(repository, release, folder)
    for model in release.models:
        config = triton_config.read(folder / model.name)
        config.backend = "python"
        config.parameters["graphs"].string_value = str(len(release.models))
        if Role.ANOMALY_SCORE in model.roles:
            config.parameters["anomaly"].string_value = "true"
        (folder / model.name / triton_config.FILE).write_bytes(triton_config.dumps(config))
        shutil.copy(Path(__file__).with_name("simulated_gpu.py"), folder / model.name / str(model.version) / "model.py")
    return folder


def batches(server):
    return [server.metric(f"lungate_batch_size_{part}") for part in ("sum", "count")]


@click.command(help=__doc__)
@files.films_option
@repository_option
@click.option("--seconds", default=10.0, help="For each kind of file and number of callers.")
@click.option("--callers", "crowds", multiple=True, default=(1, 8, 64))
@click.option("--kind", "kinds", multiple=True, default=("512 px JPEG", "Uncompressed"), type=click.Choice(files.KINDS))
def main(films, repository, seconds, crowds, kinds):
    keep_freed_memory()
    repository, release = locate(repository, None)
    with (
        tempfile.TemporaryDirectory() as folder,
        Triton(simulated(repository, release, Path(folder))) as triton,
        gateway("--repository", repository.root, "--triton", triton.address) as ([server], send),
    ):
        server.wait_for(lambda: server.metric("lungate_backend_up"), 300)
        print("| File | Callers | Films/s | p50 ms | p99 ms | Mean batch |\n" + "|---" * 6 + "|")
        for kind in kinds:
            contents = files.make(kind, films)
            list(map(send, contents))
            for callers in crowds:
                before, row = batches(server), measure([server], send, contents, callers, seconds)
                total, count = (now - then for now, then in zip(batches(server), before, strict=True))
                figures = " | ".join(str(row[key]) for key in ("films_per_second", "p50_ms", "p99_ms"))
                print(f"| {kind} | {callers} | {figures} | {total / count:.1f} |", flush=True)
        cold = set()
        print("\n| Model | Runs at each size, by Triton's count | Warmed up |\n|---|---|---|")
        for model in release.models:
            runs, warmed = triton.batch_sizes(model)
            cold |= runs.keys() - warmed
            print(f"| {model.name} | {dict(sorted(runs.items()))} | {sorted(warmed)} |")
    print(f"\nSizes that were not warmed up: {sorted(cold) or 'none'}.")
    sys.exit(1 if cold else 0)


if __name__ == "__main__":
    main()
