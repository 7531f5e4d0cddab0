"""Seeded mutations of valid files, through a gateway. Each must get a result or a clear error within 2 s and 1 GB."""

import re
from collections import Counter
from pathlib import Path

import click
from tests.kit import mutations
from tests.kit.load import Load
from tests.kit.processes import Service

from lungate.client import Client
from lungate.commands.options import EXISTING
from lungate.imaging.sources import films_in


@click.command(help=__doc__)
@click.option("--count", default=5000)
@click.option("--also", type=EXISTING, help="A folder of more files to mutate.")
def main(count, also):
    files, peaks = mutations.originals() + [file.read_bytes() for file in (films_in(also) if also else ())], {}

    def send(seed):
        result = client.screen(mutations.mutate(files, seed))
        for member in server.family():
            if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{member.pid}/status").read_text()):
                peaks[member.pid] = int(found[1]) / 1000
        return result

    with Service("serve") as server, Client(server.address) as client:
        with Load(send, range(count), 2, most=count) as load:
            load.wait()
        assert not load.failures, load.failures[0]
        assert client.screen(files[0]).scores
    slowest = max(load.calls, key=lambda call: call.ended - call.started)
    print(Counter(str(call.answer.reason_code or "screened") for call in load.calls).most_common())
    print(
        f"Slowest: {slowest.ended - slowest.started:.2f} s (seed {slowest.film}). "
        f"Largest process: {max(peaks.values()):.0f} MB."
    )


if __name__ == "__main__":
    main()
