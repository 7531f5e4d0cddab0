"""The gateway's end of one worker process: calls to it from any thread."""

import itertools
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from lungate.errors import BackendError, without_traceback
from lungate.inference.backend import Backend
from lungate.machine import ONE_THREAD

_MAIN = "from lungate_gateway.service.worker import main; main()"
_SOCKET_BUFFER = 4 * 2**20  # for a batch to go in few pieces


class WorkerLost(BackendError):
    """The process ended before it answered."""


class WorkerProcess:
    def __init__(self, make_backend: Callable[[], Backend]) -> None:
        """`make_backend` is pickled, and called in the worker."""
        ours, theirs = socket.socketpair()
        with theirs:
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ | ONE_THREAD,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                process_group=0,  # Ctrl-C is for the gateway, which drains first
            )
        self.pid = self._process.pid
        self.exit_status: int | None = None  # set once it has ended, and takes no more calls
        self._channel = Connection(ours.detach())
        self._numbers = itertools.count()
        self._pending: dict[int, Future[Any]] = {}
        self._sending = threading.Lock()
        with suppress(OSError):  # the reader finds that it has ended
            self._channel.send(make_backend)
        threading.Thread(target=self._read, daemon=True).start()

    def call(self, method: str, *arguments: Any) -> Any:
        """Wait for a method of `worker.Worker`, and return or raise what it does."""
        number, reply = next(self._numbers), Future[Any]()
        message = pickle.dumps((number, method, arguments), pickle.HIGHEST_PROTOCOL)
        with self._sending, suppress(OSError):  # as above
            if self.exit_status is not None:
                raise _lost()
            self._pending[number] = reply
            self._channel.send_bytes(message)
        del message
        answer = reply.result()
        if isinstance(answer, Exception):
            raise without_traceback(answer)
        return answer

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _read(self) -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    number, answer = self._channel.recv()
                    self._pending.pop(number).set_result(answer)
        finally:
            self.kill()
            with self._sending:
                self.exit_status = self._process.returncode
                self._channel.close()
            for reply in self._pending.values():
                reply.set_result(_lost())


def _lost() -> WorkerLost:
    return WorkerLost("a worker process ended: the machine may be out of memory")
