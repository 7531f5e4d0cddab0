"""The bounded queue.

A call is admitted on its headers, before its file is read. Until then HTTP/2's flow control keeps the file with the
caller, so a waiting or refused call costs almost no memory.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from lungate.errors import LungateError

USUAL_FILE = 32 * 2**20  # set aside for a file of unknown size


class Overloaded(LungateError):
    pass


class Slots:
    def __init__(self, limit: int, what: str) -> None:
        self.limit, self.used, self._what = limit, 0, what

    @contextmanager
    def take(self, *, refuse: bool = True) -> Iterator[None]:
        if refuse and self.used >= self.limit:
            raise Overloaded(f"the gateway is at its limit of {self.limit} {self._what}: try again shortly")
        self.used += 1
        try:
            yield
        finally:
            self.used -= 1


class Memory:
    """Bytes of files held, handed out first come, first served."""

    def __init__(self, limit: int) -> None:
        self.limit, self.used = limit, 0
        self._front, self._freed = asyncio.Lock(), asyncio.Event()

    async def reserve(self, size: int) -> "Reservation":
        async with self._front:
            while self.used and self.used + size > self.limit:
                self._freed.clear()
                await self._freed.wait()
            return Reservation(self, size)

    def change(self, by: int) -> None:
        self.used += by
        self._freed.set()


class Reservation:
    def __init__(self, memory: Memory, size: int) -> None:
        self._memory, self._size = memory, 0
        self.resize(size)

    def resize(self, size: int) -> None:
        self._memory.change(size - self._size)
        self._size = size

    def __enter__(self) -> "Reservation":
        return self

    def __exit__(self, *_: object) -> None:
        self.resize(0)
