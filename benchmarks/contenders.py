"""Each contender as its processes, and a function that sends it a file and returns the COVID probability."""

import http.client
import json
import os
import sys
import tempfile
import threading
import time
import urllib.error
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.kit.processes import ROOT, Process, Service, fetch, free_port, run
from tests.kit.triton import Triton

from lungate.client import Client
from lungate.releases.repository import starter

BASELINE = "fc568ab"  # the last commit before films were batched and left the process that speaks gRPC


@contextmanager
def litserve(engine):
    port, local = free_port(), threading.local()
    head = b'--edge\r\nContent-Disposition: form-data; name="film"; filename="film"\r\n\r\n'

    def send(film):
        if time.monotonic() - getattr(local, "used", 0) > 2:  # the server closes a connection that has been idle
            local.connection = http.client.HTTPConnection("127.0.0.1", port)
        parts = [head, film, b"\r\n--edge--\r\n"]
        headers = {"Content-Type": "multipart/form-data; boundary=edge", "Content-Length": sum(map(len, parts))}
        local.connection.request("POST", "/predict", parts, headers)
        answer, local.used = json.load(local.connection.getresponse()), time.monotonic()
        return answer["covid_probability"]

    def ready():
        with suppress(urllib.error.URLError):
            return fetch(f"http://127.0.0.1:{port}/health")

    with Process(sys.executable, "-m", "benchmarks.usual", engine, port, env={"OMP_NUM_THREADS": "1"}) as server:
        server.wait_for(ready)
        yield [server], send


@contextmanager
def gateway(*flags, **options):
    with Service("serve", *flags, **options) as server, Client(server.address) as client:
        yield [server], lambda film: client.screen(film).scores.covid_probability


@contextmanager
def baseline(*flags, **options):
    """That commit's gateway with its own starter, under today's client."""
    with tempfile.TemporaryDirectory() as folder:
        run("git", "archive", "--output", f"{folder}/tree.tar", BASELINE, cwd=ROOT)
        run("tar", "xf", "tree.tar", cwd=folder)
        # Portable builds of Python lack os.memfd_create, which that commit calls.
        pool = Path(folder, "core/lungate/imaging/pool.py")
        from_libc = '__import__("ctypes").CDLL(None).memfd_create(b"film", 1)'
        pool.write_text(pool.read_text().replace('os.memfd_create("film")', from_libc))
        packages = os.pathsep.join(f"{folder}/{part}" for part in ("core", "gateway"))
        with gateway(*flags, env={"PYTHONPATH": packages}, **options) as running:
            yield running


@contextmanager
def through_triton():
    with Triton(starter()) as triton, gateway("--triton", triton.address) as (servers, send):
        yield [*servers, triton], send


CONTENDERS = {
    "A": lambda: litserve("pytorch"),
    "B": lambda: litserve("onnxruntime"),
    BASELINE: baseline,
    "Lungate": gateway,
    "Lungate, Triton": through_triton,
}
