"""Decoders in processes of their own, so that a codec's crash or endless loop costs one film."""

from __future__ import annotations

import mmap
import os
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import weakref
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, Self

from lungate.errors import BackendError
from lungate.limits import MAX_BYTES, check_bytes, decoder_seconds
from lungate.machine import ONE_THREAD
from lungate.results.reasons import Reason, Refusal

if TYPE_CHECKING:  # NumPy can wait: a command starts its decoders first, and imports while they do
    from lungate.imaging.image import GreyImage

_CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP}


class _Lost(BackendError):
    """A decoder was killed or stopped from outside, which says nothing about its film."""


class _Decoder:
    def __init__(self) -> None:
        # Not /dev/shm, which containers cap at 64 MB, and where a film would outlast a crash.
        file = os.fdopen(os.memfd_create("film"), "r+b") if sys.platform == "linux" else tempfile.TemporaryFile()  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with file, theirs:
            file.truncate(MAX_BYTES)  # pages count only once they are written
            self._memory = mmap.mmap(file.fileno(), 0)
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)  # an image then goes in one piece
            handles = theirs.fileno(), file.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "lungate.imaging.worker", *map(str, handles)],
                pass_fds=handles,
                env=os.environ | ONE_THREAD,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # codecs print what they choke on
                process_group=0,  # Ctrl-C is for the parent, which drains first
            )
        self._channel = Connection(ours.detach())
        self._ready = False

    def wait_ready(self) -> None:
        if self._ready:
            return
        try:
            problem = self._channel.recv()
        except (EOFError, OSError) as error:
            if self._was_killed():
                raise _Lost("a decoder process was killed as it started") from error
            raise BackendError("a decoder process could not start: check the installation") from error
        if problem:
            raise BackendError(problem)
        self._ready = True

    def decode(self, data: bytes | memoryview, options: dict[str, Any]) -> GreyImage | Refusal:
        self.wait_ready()
        _copy(data, self._memory)
        try:
            self._channel.send((len(data), options))
            # The worker limits its own processor time. This is for one that is not being given any.
            if not self._channel.poll(20 * decoder_seconds(len(data))):
                raise _Lost("a decoder process stood still: the machine may be overloaded")
            return self._channel.recv()
        except (EOFError, OSError) as error:
            if self._was_killed():
                raise _Lost("a decoder process was killed: the machine may be out of memory") from error
        what = "ran out of time" if self.process.returncode == -signal.SIGPROF else "crashed"
        return Refusal(Reason.DECODER_FAILED, f"the decoder {what} on this file, which is probably damaged")

    def _was_killed(self) -> bool:
        """Wait for the process to end, and tell whether it was by a signal that a codec cannot bring on."""
        status = self.process.wait()
        return status < 0 and -status not in {*_CRASHES, signal.SIGPROF}

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self.kill()
        self._channel.close()
        self._memory.close()


def _copy(data: bytes | memoryview, memory: mmap.mmap) -> None:
    """Through NumPy, which lets go of the GIL meanwhile."""
    import numpy as np

    np.copyto(np.frombuffer(memory, np.uint8, len(data)), np.frombuffer(data, np.uint8))


def _kill_all(decoders: list[_Decoder]) -> None:
    for decoder in decoders:
        decoder.kill()


class Decoders:
    """A fixed number of decoder processes, shared by any number of threads. They end when this object does."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._all: list[_Decoder] = []
        self._finalizer = weakref.finalize(self, _kill_all, self._all)
        self._replacing = threading.Lock()
        self._idle: queue.LifoQueue[int] = queue.LifoQueue()  # the last one used has the warmest caches
        for index in range(count):
            self._all.append(_Decoder())
            self._idle.put(index)

    def wait_ready(self) -> None:
        for decoder in self._all:
            decoder.wait_ready()

    def decode(self, data: bytes | memoryview, **options: Any) -> GreyImage:
        """The options are those of `decode.decode`. A `Refusal` is the file's fault, and a `BackendError` is not."""
        check_bytes(len(data))
        index = self._idle.get()
        try:
            try:
                answer = self._attempt(index, data, options)
            except _Lost:
                answer = self._attempt(index, data, options)
        finally:
            self._idle.put(index)
        if isinstance(answer, Refusal):
            raise Refusal(*answer.args)  # a new one: `answer` in its own traceback would keep the film alive
        return answer

    def _attempt(self, index: int, data: bytes | memoryview, options: dict[str, Any]) -> GreyImage | Refusal:
        decoder = self._living(index)
        try:
            answer = decoder.decode(data, options)
        except BaseException:
            decoder.kill()  # after an interrupt, its late answer would be taken for the next film's
            raise
        if decoder.process.returncode is not None:
            self._living(index)  # so that the replacement starts before it is needed
        return answer

    def _living(self, index: int) -> _Decoder:
        with self._replacing:
            if not self._finalizer.alive:
                raise BackendError("the decoders are closed")
            if self._all[index].process.poll() is not None:
                try:
                    fresh = _Decoder()
                except OSError as error:
                    raise BackendError(f"a decoder process could not start: {error.strerror}") from error
                dead, self._all[index] = self._all[index], fresh
                dead.close()
            return self._all[index]

    def close(self) -> None:
        with self._replacing:
            self._finalizer()
        # Threads that were decoding give their places back as soon as they find their decoder dead.
        places = [self._idle.get() for _ in self._all]
        while self._all:
            self._all.pop().close()
        for place in places:
            self._idle.put(place)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
