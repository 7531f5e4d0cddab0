"""What `lungate screen` gets its results from: the models in this process, or a gateway."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lungate.results.film import Result
from lungate.screener import Screener

if TYPE_CHECKING:
    from lungate.releases.manifest import Release
    from lungate.v1.screening_pb2 import DescribeReleaseResponse

_CALLS_AT_ONCE = 8  # to a gateway


class Screening(NamedTuple):
    screen: Callable[..., Result]
    release: Release | DescribeReleaseResponse
    threads: int  # enough to keep it busy
    stopping: threading.Event  # once this is set, no call is tried again


@contextmanager
def in_this_process(repository: Path | None, release: str | None, workers: int) -> Iterator[Screening]:
    with Screener(repository, release, workers=workers) as screener:
        yield Screening(screener.screen, screener.release, 2 * workers, threading.Event())


@contextmanager
def through_gateway(address: str, credentials: Sequence[Path | None]) -> Iterator[Screening]:
    from lungate.client import connect  # gRPC is slow to import
    from lungate.commands.remote import RetryingClient

    stopping = threading.Event()
    with connect(address, *credentials) as client:
        retrying = RetryingClient(client, stopping)
        yield Screening(retrying.screen, retrying.live, _CALLS_AT_ONCE, stopping)
