"""Taking several films through the pipeline together, so that they share each round trip to the backend.

The pipeline is written for one film. Here each film runs as a coroutine that pauses wherever it calls the runner. Once
all have paused, their calls go to the backend as one, and each film goes on with its own outputs.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

from greenlet import getcurrent, greenlet

from lungate.errors import BackendError
from lungate.inference.backend import Call, Outputs, Runner


class Lockstep:
    """A runner for the jobs of `run_together`."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    @property
    def wants_batches(self) -> bool:
        return self._runner.wants_batches

    def refresh(self) -> bool:
        return self._runner.refresh()

    def run(self, calls: Sequence[Call], headers: Mapping[str, str]) -> list[Outputs]:
        scheduler = getcurrent().parent
        assert scheduler is not None, "only a job of run_together can pause"
        return scheduler.switch(calls, headers)

    def run_together[T](self, jobs: Sequence[Callable[[], T]]) -> tuple[list[T | Exception], float]:
        """What each job returns or raises, and the seconds that the round trips took.

        A round trip carries the first headers that any of its jobs gives.
        """
        ended: dict[int, T | Exception] = {}
        seconds = 0.0

        def work(number: int) -> None:
            try:
                ended[number] = jobs[number]()
            except Exception as error:
                ended[number] = error

        coroutines = [greenlet(work) for _ in jobs]
        asked = {coroutine: coroutine.switch(number) for number, coroutine in enumerate(coroutines)}
        while paused := {coroutine: asks for coroutine, asks in asked.items() if not coroutine.dead}:
            calls = [call for own, _ in paused.values() for call in own]
            headers = next((own for _, own in paused.values() if own), dict[str, str]())
            started = time.monotonic()
            try:
                outputs = iter(self._runner.run(calls, headers))
            except BackendError as error:
                asked = {coroutine: coroutine.throw(BackendError(*error.args)) for coroutine in paused}
            else:
                seconds += time.monotonic() - started
                asked = {each: each.switch(list(islice(outputs, len(own)))) for each, (own, _) in paused.items()}
        return [ended[number] for number in range(len(jobs))], seconds
