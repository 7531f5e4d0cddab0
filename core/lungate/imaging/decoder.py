"""Our end of one decoder process. A file goes to it through shared memory, and its image comes back the same way."""

import mmap
import os
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from lungate.errors import BackendError
from lungate.limits import MAX_BYTES, decoder_seconds
from lungate.machine import ONE_THREAD, memory_file
from lungate.results.reasons import Reason, Refusal

_CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP}


class DecoderLost(BackendError):
    """A decoder was killed or stopped from outside, which says nothing about its film."""


class Reply(NamedTuple):
    image: bytes | Refusal  # a pickled `GreyImage`, which a gateway hands on unopened
    study_uid: str = ""
    sha256: str = ""  # of the file, if that was asked for and the decoder lived to tell


def stall_seconds(size: int) -> float:
    """How long to wait for a reply. A decoder limits its own processor time, so this is for one that gets none."""
    return 20 * decoder_seconds(size)


def stood_still() -> DecoderLost:
    return DecoderLost("a decoder process stood still: the machine may be overloaded")


class Decoder:
    """For each film: `put`, `start`, and `finish` once `channel` can be read. Only small messages use the channel."""

    def __init__(self) -> None:
        try:
            self._spawn()
        except OSError as error:
            raise BackendError(f"a decoder process could not start: {error.strerror}") from error
        self.ready = False

    def _spawn(self) -> None:
        file = memory_file()
        ours, theirs = socket.socketpair()
        with file, theirs:
            file.truncate(MAX_BYTES)  # pages count only once they are written
            self._memory = mmap.mmap(file.fileno(), 0)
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
        self.channel = Connection(ours.detach())

    def wait_ready(self) -> None:
        if self.ready:
            return
        try:
            self.channel.recv()
        except (EOFError, OSError) as error:
            if self._was_killed():
                raise DecoderLost("a decoder process was killed as it started") from error
            raise BackendError("a decoder process could not start: check the installation") from error
        self.ready = True

    def put(self, file: bytes | memoryview) -> None:
        """Through NumPy, which lets go of the GIL while it copies."""
        import numpy as np  # only now: a command starts its decoders first, and imports while they do

        np.copyto(np.frombuffer(self._memory, np.uint8, len(file)), np.frombuffer(file, np.uint8))

    def start(self, size: int, options: dict[str, Any], *, sha256: bool = False) -> None:
        """The options are those of `decode.decode`."""
        with suppress(OSError):  # it has ended, and `finish` finds out how
            self.channel.send_bytes(pickle.dumps((size, options, sha256)))

    def finish(self) -> Reply:
        try:
            answer, study_uid, sha256 = self.channel.recv()
        except (EOFError, OSError) as error:
            if self._was_killed():
                raise DecoderLost("a decoder process was killed: the machine may be out of memory") from error
            what = "ran out of time" if self.process.returncode == -signal.SIGPROF else "crashed"
            return Reply(Refusal(Reason.DECODER_FAILED, f"the decoder {what} on this file, which is probably damaged"))
        return Reply(answer if isinstance(answer, Refusal) else self._memory[:answer], study_uid, sha256)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self.kill()
        self.channel.close()
        self._memory.close()

    def _was_killed(self) -> bool:
        """Wait for the process to end, and tell whether it was by a signal that a codec cannot bring on."""
        status = self.process.wait()
        return status < 0 and -status not in {*_CRASHES, signal.SIGPROF}
