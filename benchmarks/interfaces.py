"""Every way in, on the same small and large DICOM files: gRPC, `Screener`, `lungate screen`, the bridge and the page.

The files are of other films and sizes than the serving benchmark's. Processor time is given for the processes that
this one starts, and for this one, which is the caller and the archive, and holds the `Screener`. For Linux.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import click
import numpy as np
import psutil
import pydicom
from pydicom import uid
from tests.kit import forms, pacs
from tests.kit.processes import Service, lungate, until
from tests.kit.web import Visitor, add_accounts

from benchmarks import files
from lungate import Screener
from lungate.client import Client
from lungate.imaging.decode import decode
from lungate.imaging.sources import films_in
from lungate.machine import keep_freed_memory

SHAPES = {"Small": (400, 360), "Large": (2800, 2320)}
CALLERS = 4


def in_parallel(send, paths):
    with ThreadPoolExecutor(CALLERS) as threads:
        list(threads.map(send, paths))


@contextmanager
def grpc(scratch):
    with Service("serve") as gateway, Client(gateway.address) as client:
        yield lambda paths: list(client.screen_many(paths))


@contextmanager
def screener(scratch):
    with Screener() as screener:
        yield lambda paths: list(screener.screen_many(paths))


@contextmanager
def command(scratch):
    yield lambda paths: lungate("screen", "--json", *paths)


@contextmanager
def bridge(scratch):
    """From the first C-STORE until the archive has every study's results."""

    def send(paths):
        def store(path):
            assert pacs.store(service.port, pydicom.dcmread(path)) == 0

        expected = len(archive.received) + len(paths)
        in_parallel(store, paths)
        until(lambda: len(archive.received) >= expected, 600)  # first, since asking the bridge costs it time
        while not pacs.idle(service):
            time.sleep(0.2)

    with (
        Service("serve") as gateway,
        pacs.Archive() as archive,
        pacs.bridge(scratch / "bridge", gateway.address, "--destination", archive.destination) as service,
    ):
        yield send


@contextmanager
def page(scratch):
    """Each upload gets its case's page, with both pictures."""

    def upload(path):
        case = visitor.upload(path.read_bytes(), reference=f"{path.parent.name} {path.name}")
        assert "Release " in case.text
        for kind in ("overlay", "preview"):
            visitor.get(f"{case.url}/{kind}.jpg").raise_for_status()

    add_accounts(scratch / "web")
    with Service("serve") as gateway, Service("web", "--state", scratch / "web", "--server", gateway.address) as web:
        visitor = Visitor(f"http://{web.address}")
        visitor.sign_in()
        yield lambda paths: in_parallel(upload, paths)


INTERFACES = {"gRPC": grpc, "Screener": screener, "lungate screen": command, "Bridge": bridge, "Page": page}


def processor_seconds():
    """Of all that this process has started, living or not, and of itself."""
    own = psutil.Process().cpu_times()
    total = own.children_user + own.children_system
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return np.array([total, own.user + own.system])


def write(folder, sources, shape, count):
    """Each is a study of its own, so that the bridge takes none for a repeat."""
    folder.mkdir()
    pixels = [forms.enlarge(source, shape, seed=seed) for seed, source in enumerate(sources)]
    for number in range(count):
        film = forms.dicom(pixels[number % len(pixels)] + number // len(pixels), PatientID=uid.generate_uid()[-16:])
        (folder / str(number)).write_bytes(film)
    return sorted(folder.iterdir())


@click.command(help=__doc__)
@files.films_option
@click.option("--small", default=400, help="How many small files.")
@click.option("--large", default=60, help="How many large files.")
@click.option("--interface", "names", multiple=True, default=tuple(INTERFACES), type=click.Choice(list(INTERFACES)))
def main(films, small, large, names):
    keep_freed_memory()
    others = list(films_in(films))[-12:] if films else []
    sources = [decode(file.read_bytes(), preview=True).preview for file in others] or [forms.sample()]
    print("| Interface | Files | Films/s | Processor ms: started | this one | Lone ms |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        scratch, counts = Path(folder), {"Small": small, "Large": large}
        made = {size: write(scratch / size, sources, shape, counts[size] + 4) for size, shape in SHAPES.items()}
        for name in names:
            with INTERFACES[name](scratch) as send:
                for size, paths in made.items():
                    lone = []
                    for path in paths[:4]:  # the first is a warm-up, too
                        started = time.perf_counter()
                        send([path])
                        lone.append(time.perf_counter() - started)
                    started, before = time.perf_counter(), processor_seconds()
                    send(paths[4:])
                    rate = counts[size] / (time.perf_counter() - started)
                    ms = (*(1000 * (processor_seconds() - before) / counts[size]), 1000 * sorted(lone)[1])
                    print(f"| {name} | {size} | {rate:.1f} | {' | '.join(f'{each:.0f}' for each in ms)} |", flush=True)


if __name__ == "__main__":
    main()
