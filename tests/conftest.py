import ctypes
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from lungate.client import Client
from lungate.imaging.decode import decode
from lungate.inference.local import LocalBackend
from lungate.pipeline.screening import Pipeline
from lungate.releases.repository import Repository, locate, starter
from lungate.results.film import Request
from tests.kit import forms, triton
from tests.kit.needs import need, needs_program
from tests.kit.processes import ROOT, Service, run

# Tests run side by side, and PyTorch's threads spin against each other when a core is busy.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Films go to a cache of the tests' own. Pretrained weights and pip's downloads stay where they are."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(usual / "huggingface"))
    os.environ.setdefault("PIP_CACHE_DIR", str(usual / "pip"))
    os.environ["XDG_CACHE_HOME"] = str(cache := tmp_path_factory.mktemp("cache"))
    yield
    shutil.rmtree(cache)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("LUNGATE_TEST_DATA", ROOT.parent / "shared/data"))
    need(folder.is_dir(), "real films, in the folder that LUNGATE_TEST_DATA names")
    return folder


@pytest.fixture(scope="session")
def film():
    return forms.dicom(forms.sample())


@pytest.fixture(scope="session")
def pipeline():
    repository, release = locate(None, None)
    return Pipeline.open(LocalBackend(), repository, release)


@pytest.fixture(scope="session")
def screen(pipeline):
    """The starter release, in this process."""
    return lambda image, **asks: pipeline.examine(decode(image, preview=True), Request(image, **asks))


@pytest.fixture(scope="session")
def gateway():
    with Service("serve") as service:
        yield service


@pytest.fixture(scope="session")
def client(gateway):
    with Client(gateway.address) as client:
        yield client


@pytest.fixture
def site(tmp_path):
    """A site's own repository, with the starter live."""
    yield Repository(Path(shutil.copytree(starter(), tmp_path / "site")))
    shutil.rmtree(tmp_path / "site")


@pytest.fixture
def start_triton():
    need(triton.INSTALLED, "Triton, from `make .tools/triton/.done`")
    return triton.Triton


@pytest.fixture
def own_network():
    """Moves this thread, and what it starts, to a network with nothing but loopback.

    Threads that already run stay behind, so a test must not connect through a library's shared thread.
    """
    ip, libc, network = needs_program("ip"), ctypes.CDLL(None), 0x40000000
    with Path("/proc/thread-self/ns/net").open() as before:
        need(libc.unshare(network) == 0, "the right to make a network namespace")
        run(ip, "link", "set", "lo", "up")
        yield
        assert libc.setns(before.fileno(), network) == 0
