"""Lungate's commands and other programs, as real processes on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
LUNGATE = [sys.executable, "-m", "lungate"]
DECODER, WORKER = "lungate.imaging.worker", "lungate_gateway.service.worker"


def program(name):
    return shutil.which(name, path=os.pathsep.join([str(ROOT / ".tools/conda/bin"), os.environ["PATH"], "/usr/sbin"]))


def run(*command, ok=True, **options):
    done = subprocess.run(
        [*map(str, command)], capture_output=True, text=True, errors="replace", timeout=600, **options
    )
    assert not ok or done.returncode == 0, done.stdout + done.stderr
    return done


def lungate(*arguments, **options):
    return run(*LUNGATE, *arguments, **options)


def until(condition, seconds=30):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.03)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def fetch(url, data=None, method=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, data, method=method), timeout=30) as response:
        return response.read()


class Process:
    def __init__(self, *command, env=None):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115 (it lives as long as we do)
        self.process = subprocess.Popen(
            [*map(str, command)], stdout=self._log, stderr=self._log, env=os.environ | (env or {}), cwd=ROOT
        )

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def wait_for(self, condition, seconds=60):
        def met():
            assert self.process.poll() is None, self.log
            return condition()

        try:
            return until(met, seconds)
        except BaseException:
            self.stop(signal.SIGKILL)
            raise

    def family(self):
        """It and its descendants."""
        with suppress(psutil.NoSuchProcess):
            return [parent := psutil.Process(self.process.pid), *parent.children(recursive=True)]
        return []

    def megabytes(self):
        """Memory in use, with shared pages counted once."""
        total = 0
        for member in self.family():
            with suppress(psutil.Error):
                total += member.memory_full_info().pss
        return total / 1e6

    def stop(self, how=signal.SIGTERM):
        family = self.family() if self.process.poll() is None else []
        self.process.send_signal(how)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        return self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Service(Process):
    """`lungate serve`, `pacs` or `web`, once it listens."""

    def __init__(self, command, *arguments, port=0, before=(), env=None):
        ports = ["--port", port, *(["--metrics-port", 0] if command != "web" else [])]
        super().__init__(*before, *LUNGATE, command, *arguments, *ports, env=env)
        started = self.wait_for(lambda: self.lines("listening"))[0]
        self.port, self.metrics_port = started["port"], started.get("metrics_port")
        self.address = f"127.0.0.1:{self.port}"

    def lines(self, message):
        whole = [line for line in self.log.splitlines() if line.startswith("{") and line.endswith("}")]
        return [line for line in map(json.loads, whole) if line["message"] == message]

    def children(self, module):
        """Those that run this module, such as the decoders."""
        return [member for member in self.family() if module in " ".join(member.cmdline())]

    def metrics(self):
        return fetch(f"http://127.0.0.1:{self.metrics_port}/metrics").decode()

    def metric(self, name, **labels):
        samples = (sample for family in text_string_to_metric_families(self.metrics()) for sample in family.samples)
        return sum(
            sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
        )
