"""Which films go together, and how their calls become batches."""

import asyncio
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungate.inference.backend import Call
from lungate.inference.batches import GPU_BATCH_SIZES, make_batches, split_outputs
from lungate_gateway.observability.metrics import Metrics
from lungate_gateway.service import batching
from lungate_gateway.service.batching import ENOUGH_FILMS, Batcher
from lungate_gateway.service.worker import Examined


@given(st.lists(st.sampled_from("ab"), max_size=200))
def test_batches_have_only_the_given_sizes_and_each_call_gets_its_own_row(graphs):
    sizes = {"a": GPU_BATCH_SIZES, "b": range(1, 17)}
    calls = [Call(graph, np.full((1, 2, 2), number), ["x"]) for number, graph in enumerate(graphs)]
    batches = make_batches(calls, sizes)
    assert all(len(batch.images) in sizes[batch.sha256] for batch in batches)
    assert len(batches) == -(-graphs.count("a") // 64) + -(-graphs.count("b") // 16)
    outputs = split_outputs(batches, [{"x": batch.images[:, 0, 0, 0]} for batch in batches])
    assert [each["x"] for each in outputs] == list(range(len(graphs)))


class Workers:
    """They answer each film with itself, once they are let go."""

    def __init__(self, count, on_gpu):
        self.count, self.on_gpu, self.batches, self.go = count, on_gpu, [], threading.Event()

    def wants_batches(self, loaded):
        return self.on_gpu

    def examine(self, loaded, films):
        self.batches.append(films)
        self.go.wait(20)
        return [Examined(film) for film in films]


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


def batches_of(scene, *, count=1, on_gpu=True):
    """`scene` gets the batcher and a function that submits films. The workers are held until it ends."""
    workers, tasks = Workers(count, on_gpu), {}

    async def main():
        batcher = Batcher(workers, Metrics())

        async def submit(*films, release="live"):
            tasks.update({film: asyncio.create_task(batcher.examine(release, film)) for film in films})
            await settle()
            return tasks[films[0]]

        await scene(batcher, submit)
        workers.go.set()
        async with asyncio.timeout(20):
            for film, task in tasks.items():
                assert task.cancelled() or (await task).result == film

    asyncio.run(main())
    return sorted(workers.batches)


@pytest.fixture(autouse=True)
def _no_time_limit(monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAIT_SECONDS", 3600)


def test_a_lone_film_goes_at_once_and_a_backlog_goes_64_at_a_time():
    assert [len(batch) for batch in batches_of(lambda _, submit: submit(*range(100)))] == [1, 64, 35]


@pytest.mark.parametrize(("on_gpu", "expected"), [(True, [[0, 1, 2]]), (False, [[0], [1], [2]])])
def test_only_a_gpus_films_wait_for_those_being_decoded(on_gpu, expected):
    async def scene(batcher, submit):
        with batcher.expecting():  # of a film that is then refused
            await submit(0, 1, 2)

    assert batches_of(scene, count=3, on_gpu=on_gpu) == expected


def test_a_gpus_films_gather_while_a_batch_is_under_way():
    async def scene(_, submit):
        for film in range(4):
            await submit(film)

    assert batches_of(scene, count=4) == [[0], [1, 2, 3]]


def test_enough_films_wait_for_no_more():
    async def scene(batcher, submit):
        with batcher.expecting():
            await submit(*range(ENOUGH_FILMS + 2))

    assert [len(batch) for batch in batches_of(scene, count=2)] == [ENOUGH_FILMS, 2]


def test_no_worker_takes_more_than_its_share_of_a_backlog():
    batches = batches_of(lambda _, submit: submit(*range(97)), count=2)
    assert [len(batch) for batch in batches[:3]] == [1, ENOUGH_FILMS, 40]


def test_a_slow_file_holds_a_batch_only_for_a_while(monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAIT_SECONDS", 0.001)

    async def main():
        workers = Workers(1, on_gpu=True)
        workers.go.set()
        batcher = Batcher(workers, Metrics())
        with batcher.expecting():
            return await asyncio.wait_for(batcher.examine("live", 7), 20)

    assert asyncio.run(main()).result == 7


def test_a_batch_has_one_release_and_no_film_whose_caller_has_gone():
    async def scene(_, submit):
        await submit(0, 1)
        await submit(2, release="canary")
        (await submit(3, 4)).cancel()
        await settle()

    assert batches_of(scene) == [[0], [1, 4], [2]]
