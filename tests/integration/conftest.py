import pytest

from lungate import Screener
from tests.kit import phantoms


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Of phantoms with lung masks."""
    return phantoms.write_data(tmp_path_factory.mktemp("data"), labels=phantoms.NEW_CLASSES)


@pytest.fixture(scope="module")
def screener():
    with Screener() as screener:
        yield screener
