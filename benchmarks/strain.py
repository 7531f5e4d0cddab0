"""The gateway at ten times its capacity with 18 MB files, and over 50,000 requests. For Linux."""

import time
from collections import Counter

import click
import psutil
from tests.kit import forms
from tests.kit.load import Load
from tests.kit.processes import Service

from benchmarks.contenders import gateway
from benchmarks.timing import measure
from lungate.channels import open_channel
from lungate.client import Client
from lungate.machine import keep_freed_memory
from lungate.v1.screening_pb2 import ScreenRequest


def overload(seconds):
    """Calls arrive on a clock, whether or not earlier ones are answered.

    The client gets a core to itself: sending so much takes most of one, which the gateway would otherwise lose.
    """
    *theirs, ours = allowed = psutil.Process().cpu_affinity()
    film = forms.dicom(forms.sample((3000, 3000)))
    psutil.Process().cpu_affinity([ours])
    pinned = gateway("--workers", 2, before=("taskset", "-c", ",".join(map(str, theirs))))
    with pinned as ([server], send), open_channel(server.address, None) as channel:
        peak = measure([server], send, [film], 8, 10)["films_per_second"]
        call, message = (
            channel.unary_unary("/lungate.v1.ScreeningService/Screen"),
            ScreenRequest(image=film).SerializeToString(),
        )
        calls, memory, started = [], 0, time.perf_counter()
        before = server.metric("lungate_requests_total", outcome="screened")
        for number in range(int(10 * peak * seconds)):
            time.sleep(max(0, started + number / (10 * peak) - time.perf_counter()))
            calls.append(call.future(message, 60))
            if number % int(10 * peak) == 0:
                memory = max(memory, server.megabytes())
        elapsed = time.perf_counter() - started
        served = server.metric("lungate_requests_total", outcome="screened") - before
        codes = Counter(each.code().name for each in calls)
    print(
        f"Peak {peak} films/s. Offered {len(calls) / elapsed:.0f}/s, "
        f"it served {served / elapsed:.1f}/s in {memory:.0f} MB: {dict(codes)}"
    )
    psutil.Process().cpu_affinity(allowed)


def endurance(requests):
    """One film in five goes the whole way. The others end in each of the other ways, which is where leaks hide."""
    small = forms.sample((256, 256))
    mixed = [
        forms.dicom(small),
        forms.dicom(small, Modality="CT"),
        forms.dicom(small)[:60_000],
        b"junk",
        forms.png(0 * small),
    ]
    with Service("serve") as server, Client(server.address) as client:
        for done in range(requests // 10, requests + 1, requests // 10):
            with Load(client.screen, mixed, 8, most=requests // 10) as load:
                load.wait()
            assert not load.failures
            print(f"{done} requests: {server.megabytes():.0f} MB", flush=True)


@click.command(help=__doc__)
@click.option("--seconds", default=20)
@click.option("--requests", default=50_000)
def main(seconds, requests):
    keep_freed_memory()
    if seconds:
        overload(seconds)
    if requests:
        endurance(requests)


if __name__ == "__main__":
    main()
