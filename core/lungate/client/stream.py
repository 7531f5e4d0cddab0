"""One ScreenStream call, as an iterator of results with a deadline for each."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import grpc

from lungate import wire
from lungate.client.errors import gateway_error, timeout_error
from lungate.results.film import Request, Result


class _Sent(NamedTuple):
    at: float
    refused: Result | None  # the result of a film that could not be sent


class ResultStream:
    """`films` holds a request for each film, or the result of one that cannot be sent.

    gRPC's own deadline is for a whole call, which does not suit a list of unknown length. So `timeout` runs only while
    the caller waits for the result of a film that it has given. After it, the call is cancelled.
    """

    def __init__(
        self, address: str, start: Callable[[Iterator[Any]], Any], films: Iterator[Request | Result], timeout: float
    ) -> None:
        self._address, self._timeout = address, timeout
        self._timed_out = False
        self._sent: deque[_Sent] = deque()
        self._waiting_since: float | None = None
        self._callers_error: BaseException | None = None
        self._closed = threading.Event()
        self._call = start(self._messages(films))
        threading.Thread(target=self._watch, daemon=True).start()

    def next(self) -> Result | None:
        """None at the end. Raises `GatewayError`, or what `films` raised, after the results of the films before it."""
        self._waiting_since = time.monotonic()
        try:
            answer = next(self._call, None)
        except grpc.RpcError as error:
            if self._timed_out:
                raise timeout_error(self._address, self._timeout) from None
            raise gateway_error(self._address, error) from error
        finally:
            self._waiting_since = None
        if answer is not None:
            return self._sent.popleft().refused or wire.result_from_wire(answer.result)
        if self._callers_error:
            raise self._callers_error
        return None

    def close(self) -> None:
        self._closed.set()
        self._call.cancel()

    def _messages(self, films: Iterator[Request | Result]) -> Iterator[bytes]:
        """Runs on a thread of gRPC's, which would turn an exception into the status UNKNOWN."""
        try:
            for film in films:
                if isinstance(film, Result):  # an empty file keeps its place in the order
                    request, refused = Request(b""), film
                else:
                    request, refused = film, None
                message = wire.stream_request_to_bytes(request)
                self._sent.append(_Sent(time.monotonic(), refused))
                yield message
        except GeneratorExit:
            raise
        except BaseException as error:
            self._callers_error = error

    def _watch(self) -> None:
        while (seconds := self._seconds_left()) > 0:
            if self._closed.wait(min(seconds, threading.TIMEOUT_MAX)):
                return
        self._timed_out = True
        self._call.cancel()

    def _seconds_left(self) -> float:
        waiting_since = self._waiting_since
        oldest = next(iter(self._sent.copy()), None)
        if waiting_since is None or oldest is None:
            return self._timeout
        return max(waiting_since, oldest.at) + self._timeout - time.monotonic()
