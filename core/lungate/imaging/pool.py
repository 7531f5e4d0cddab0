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
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, Self

from lungate.errors import BackendError
from lungate.limits import MAX_BYTES, check_bytes, decoder_seconds
from lungate.results.reasons import Reason, Refusal

if TYPE_CHECKING:  # NumPy can wait: a command starts its decoders first, and imports while they do
    from lungate.imaging.image import GreyImage

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class _Decoder:
    def __init__(self) -> None:
        # Not /dev/shm, which containers cap at 64 MB, and where a film would outlast a crash.
        file = os.fdopen(os.memfd_create("film"), "r+b") if sys.platform == "linux" else tempfile.TemporaryFile()  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with file, theirs:
            file.truncate(MAX_BYTES)  # pages count only once they are written
            self._memory = mmap.mmap(file.fileno(), 0)
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)  # a picture then goes in one piece
            handles = theirs.fileno(), file.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "lungate.imaging.worker", *map(str, handles)],
                pass_fds=handles,
                env=os.environ | _ONE_THREAD,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # codecs print what they choke on
                process_group=0,  # Ctrl-C is for the parent, which drains first
            )
        self._channel = Connection(ours.detach())
        self._ready = False

    def wait_ready(self) -> None:
        if not self._ready:
            try:
                self._channel.recv()
            except (EOFError, OSError) as error:
                raise BackendError("a decoder process could not start: check the installation") from error
            self._ready = True

    def decode(self, data: bytes | memoryview, options: dict[str, Any]) -> GreyImage | Refusal:
        self.wait_ready()
        self._memory[: len(data)] = data
        try:
            self._channel.send((len(data), options))
            # The worker limits its own processor time. This is for one that is stuck without using any.
            if self._channel.poll(20 * decoder_seconds(len(data))):
                return self._channel.recv()
            self.process.kill()
            hung = True
        except (EOFError, OSError):
            hung = self.process.wait() == -signal.SIGPROF
        self.process.wait()
        what = "ran out of time" if hung else "crashed"
        return Refusal(Reason.DECODER_FAILED, f"the decoder {what} on this file, which is probably damaged")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._channel.close()
        self._memory.close()


class Decoders:
    """A fixed number of decoder processes, shared by any number of threads."""

    def __init__(self, count: int) -> None:
        self._all = [_Decoder() for _ in range(count)]
        self._idle: queue.LifoQueue[int] = queue.LifoQueue()  # the last one used has the warmest caches
        for index in range(count):
            self._idle.put(index)

    def wait_ready(self) -> None:
        for decoder in self._all:
            decoder.wait_ready()

    def decode(self, data: bytes | memoryview, **options: Any) -> GreyImage:
        """The options are those of `decode.decode`."""
        check_bytes(len(data))
        index = self._idle.get()
        try:
            self._replace_if_dead(index)
            answer = self._all[index].decode(data, options)
            self._replace_if_dead(index)
        finally:
            self._idle.put(index)
        if isinstance(answer, Refusal):
            raise Refusal(*answer.args)  # a new one: `answer` in its own traceback would keep the film alive
        return answer

    def _replace_if_dead(self, index: int) -> None:
        if self._all[index].process.poll() is not None:
            dead, self._all[index] = self._all[index], _Decoder()
            dead.close()

    def close(self) -> None:
        while self._all:
            self._all.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
