"""Callers that each send one film after another."""

import itertools
import threading
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Call:
    film: int
    started: float
    ended: float
    answer: object  # or the exception


class Load:
    """Runs from `with` to its end, or to `most` calls or `seconds`, whichever comes first."""

    def __init__(self, send, films, callers, *, most=200_000, seconds=3600, pause_on_error=0.0):
        self.calls, self._stop, numbers = [], threading.Event(), itertools.count()
        deadline = time.perf_counter() + seconds

        def call():
            while not self._stop.is_set() and (number := next(numbers)) < most and time.perf_counter() < deadline:
                started = time.perf_counter()
                try:
                    answer = send(films[number % len(films)])
                except Exception as error:
                    answer = error.with_traceback(None)
                    answer.__cause__ = answer.__context__ = None  # they hold the request
                self.calls.append(Call(number % len(films), started, time.perf_counter(), answer))
                if isinstance(answer, Exception):
                    self._stop.wait(pause_on_error)

        self._threads = [threading.Thread(target=call) for _ in range(callers)]

    @property
    def failures(self):
        return [call.answer for call in self.calls if isinstance(call.answer, Exception)]

    @property
    def running(self):
        return any(thread.is_alive() for thread in self._threads)

    def wait(self):
        for thread in self._threads:
            thread.join()
        return self

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self.wait()
