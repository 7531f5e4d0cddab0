"""Decoders in processes of their own, so that a codec's crash or endless loop costs one film."""

import pickle
import queue
import threading
import weakref
from typing import TYPE_CHECKING, Any, Self

from lungate.errors import BackendError, without_traceback
from lungate.imaging.decoder import Decoder, DecoderLost, stall_seconds, stood_still
from lungate.limits import check_bytes
from lungate.results.reasons import Refusal

if TYPE_CHECKING:  # NumPy can wait: a command starts its decoders first, and imports while they do
    from lungate.imaging.image import GreyImage


def _kill_all(decoders: list[Decoder]) -> None:
    for decoder in decoders:
        decoder.kill()


class Decoders:
    """A fixed number of decoder processes, shared by any number of threads. They end when this object does."""

    def __init__(self, count: int) -> None:
        self._all: list[Decoder] = []
        self._finalizer = weakref.finalize(self, _kill_all, self._all)
        self._replacing = threading.Lock()
        self._idle: queue.LifoQueue[int] = queue.LifoQueue()  # the last one used has the warmest caches
        for index in range(count):
            self._all.append(Decoder())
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
            except DecoderLost:
                answer = self._attempt(index, data, options)
        finally:
            self._idle.put(index)
        if isinstance(answer, Refusal):
            raise without_traceback(answer)
        return pickle.loads(answer)

    def _attempt(self, index: int, data: bytes | memoryview, options: dict[str, Any]) -> bytes | Refusal:
        decoder = self._living(index)
        try:
            decoder.wait_ready()
            decoder.put(data)
            decoder.start(len(data), options)
            if not decoder.channel.poll(stall_seconds(len(data))):
                raise stood_still()
            answer = decoder.finish().image
        except BaseException:
            decoder.kill()  # after an interrupt, its late answer would be taken for the next film's
            raise
        if decoder.process.returncode is not None:
            self._living(index)  # so that the replacement starts before it is needed
        return answer

    def _living(self, index: int) -> Decoder:
        with self._replacing:
            if not self._finalizer.alive:
                raise BackendError("the decoders are closed")
            if self._all[index].process.poll() is not None:
                dead, self._all[index] = self._all[index], Decoder()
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
