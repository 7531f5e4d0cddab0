"""Screening on a Ray cluster. This process still lists the films and keeps the table, and the nodes make the rows."""

import json
import logging
import math
import os
import socket
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from itertools import islice

from lungate.archives import node
from lungate.archives.entries import Entry
from lungate.archives.reading import Reader
from lungate.archives.rows import Layout, Row
from lungate.errors import LungateError
from lungate.releases.manifest import Release
from lungate.releases.repository import Repository
from lungate.results.reasons import Reason, Refusal

log = logging.getLogger(__name__)

_FILMS_IN_A_TASK = 64  # seconds of work, which outweigh Ray's cost for a task and are little to lose with a node
_FILMS_IN_A_DATASET = 200_000  # Ray holds a dataset's whole input, so a longer list goes in parts
_CONNECT_SECONDS = 10


@contextmanager
def connect(address: str, repository: Repository, release: Release, layout: Layout) -> Iterator[Cluster]:
    """To a running cluster, of which this machine is a node."""
    _check_address(address)
    files = node.pack(repository, release)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray.data

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError) as error:
        advice = "Run this command on one of its nodes, with the same versions of Ray and Python as they have"
        raise LungateError(f"the Ray cluster at {address} cannot be joined: {error}\n{advice}") from error
    try:
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        nodes = sum(each["Alive"] for each in ray.nodes())
        log.info(f"Ray nodes: {nodes}. Cores: {ray.cluster_resources().get('CPU', 0):g}.")
        yield Cluster(node.Job(layout, version("lungate"), ray.put(files)))
    finally:
        ray.shutdown()


class Cluster:
    def __init__(self, job: node.Job) -> None:
        self._job = job

    def screen_all(self, entries: Iterable[Entry]) -> Generator[Row]:
        """A row for each entry, in any order. Ray does the work of a lost node again."""
        remaining = iter(entries)
        with closing(Reader()) as reader:
            while some := [entry.to_json() for entry in islice(remaining, _FILMS_IN_A_DATASET)]:
                for entry, row in self._screen(some):
                    if row.get("reason_code") == Reason.UNREADABLE_FILE:
                        _check_unreadable(Entry.from_json(entry), reader)
                    yield row

    def _screen(self, entries: list[str]) -> Iterator[tuple[str, Row]]:
        import ray.data
        from ray.exceptions import RayError

        cores = int(ray.cluster_resources().get("CPU", 1))
        tasks = max(math.ceil(len(entries) / _FILMS_IN_A_TASK), 4 * cores)
        try:
            dataset = ray.data.from_items([{"entry": entry} for entry in entries], override_num_blocks=tasks)
            # Not actors: a lost node's actor would hold on to its films until a core came free for it.
            dataset = dataset.map_batches(node.screen_batch, batch_size=None, fn_args=[self._job], num_cpus=1)
            for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
                for entry, row, failure in zip(batch["entry"], batch["row"], batch["failure"], strict=True):
                    if failure:
                        raise LungateError(str(failure))
                    yield entry, json.loads(row)
        except RayError as error:
            kind = type(getattr(error, "cause", None) or error).__name__
            advice = "Check that the cluster is up, and that each node has Lungate with the extra archive"
            raise LungateError(f"Ray could not finish the work ({kind}). {advice}") from error


def _check_address(address: str) -> None:
    """Ray would start a cluster of its own for `local`, open to the network, and wait for minutes at a wrong port."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise LungateError("--ray takes HOST:PORT of a running cluster's head, or auto. Run it on one of the nodes")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise LungateError(f"no Ray cluster answers at {address}: {error.strerror or error}") from error


def _check_unreadable(entry: Entry, reader: Reader) -> None:
    """A film's row must not depend on which node it went to."""
    try:
        reader.read(entry)
    except Refusal:
        return
    raise LungateError(
        f"a node of the cluster cannot open {entry.file}, though this machine can. "
        "Give each node the same folders, at the same paths, and the same credentials"
    )
