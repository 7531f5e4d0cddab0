"""The memory for files, shared fairly between callers.

A file stays with its caller until room is reserved for it, so a waiting call costs almost nothing. A file's size is
known only once it has arrived, so every upload reserves the same amount, and only a few fit at once. Four rules keep
slow uploads from taking them all:

1. The caller that holds the least goes first.
2. Once half of the uploads are taken, the rest are for connections that have none.
3. When all are taken and such a connection waits, a slow upload of the newer half is cut off. The older half always
   gets its full time, so that slow callers make progress too.
4. A connection that was just cut off waits behind the others and cuts nobody off, so that retries cause no churn.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from lungate.errors import Abandoned
from lungate_gateway.service.callers import Caller, Shares
from lungate_gateway.service.errors import Overloaded

USUAL_FILE = 32 * 2**20  # reserved for a file of unknown size
SLOW_SECONDS = 2  # an upload that has taken longer may be cut off
_RECHECK_SECONDS = 0.2


class Reservation:
    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.size = 0
        self.granted = asyncio.Event()
        self.granted_at = 0.0
        self.deadline: asyncio.Timeout | None = None  # while its file is being read
        self.cut_off = False

    def cut(self) -> bool:
        """End the upload now, if it is still under way."""
        if self.deadline and not self.deadline.expired():
            self.deadline.reschedule(0)
            self.cut_off = True
        return self.cut_off


class Memory:
    def __init__(self, limit: int, upload_seconds: float) -> None:
        self.used = 0
        self._limit, self._upload_seconds = limit, upload_seconds
        self._upload_size = min(USUAL_FILE, limit // 2)  # with room for only one, a slow one would stop everybody
        self._max_uploads = limit // self._upload_size
        self._waiting: list[Reservation] = []  # the oldest first
        self._uploads: list[Reservation] = []  # the oldest first
        self._shares = Shares()
        self._slow_until: dict[Caller, float] = {}  # the connections that were just cut off
        self._timer: asyncio.TimerHandle | None = None

    async def reserve(self, caller: Caller) -> Reservation:
        """Wait for room for one file. The reservation must be released."""
        reservation = Reservation(caller)
        self._waiting.append(reservation)
        self._grant()
        try:
            await reservation.granted.wait()
        except asyncio.CancelledError:
            self.release(reservation)
            raise
        return reservation

    @asynccontextmanager
    async def uploading(self, reservation: Reservation) -> AsyncIterator[None]:
        """Around the reading of the file, to end it if it takes too long."""
        try:
            async with asyncio.timeout(self._upload_seconds) as reservation.deadline:
                yield
        except TimeoutError:
            if reservation.cut_off:
                raise Overloaded("the gateway has no room for another slow upload: try again shortly") from None
            raise Abandoned(f"the file did not arrive within {self._upload_seconds:g} s") from None
        finally:
            reservation.deadline = None

    def arrived(self, reservation: Reservation, size: int) -> None:
        self._uploads.remove(reservation)
        self._resize(reservation, size)
        self._grant()

    def release(self, reservation: Reservation) -> None:
        if reservation.granted.is_set():
            self._shares.remove(reservation.caller)
        else:
            self._waiting.remove(reservation)
        if reservation in self._uploads:
            self._uploads.remove(reservation)
        self._resize(reservation, 0)
        self._grant()

    def _resize(self, reservation: Reservation, size: int) -> None:
        self.used += size - reservation.size
        reservation.size = size

    def _grant(self) -> None:
        while self.used + self._upload_size <= self._limit and (reservation := self._next()):
            self._waiting.remove(reservation)
            self._uploads.append(reservation)
            self._shares.add(reservation.caller)
            self._resize(reservation, self._upload_size)
            reservation.granted_at = time.monotonic()
            reservation.granted.set()
        if len(self._uploads) == self._max_uploads and (reservation := self._next()):
            self._cut_off_for(reservation.caller)

    def _next(self) -> Reservation | None:
        """Rules 1, 2 and 4."""
        waiting = self._waiting
        if len(self._uploads) >= self._max_uploads // 2:
            uploading = {upload.caller for upload in self._uploads}
            waiting = [reservation for reservation in waiting if reservation.caller not in uploading]
        return min(waiting, key=self._rank, default=None)

    def _rank(self, reservation: Reservation) -> tuple[int, bool, int]:
        by_name, by_connection = self._shares.of(reservation.caller)
        return by_name, self._is_slow(reservation.caller), by_connection

    def _is_slow(self, caller: Caller) -> bool:
        return caller in self._slow_until and time.monotonic() < self._slow_until[caller]

    def _cut_off_for(self, caller: Caller) -> None:
        """Rule 3. If no upload can be cut off yet, one may be in a moment."""
        if any(upload.cut_off for upload in self._uploads):  # its room is about to be free
            return
        if not self._is_slow(caller):
            for upload in reversed(self._uploads[self._max_uploads // 2 :]):
                is_late = time.monotonic() - upload.granted_at >= SLOW_SECONDS
                if is_late and self._shares.lead(upload.caller, caller) > 0 and upload.cut():
                    self._remember_slow(upload.caller)
                    return
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_RECHECK_SECONDS, self._grant)

    def _remember_slow(self, caller: Caller) -> None:
        self._slow_until = {other: until for other, until in self._slow_until.items() if self._is_slow(other)}
        self._slow_until[caller] = time.monotonic() + self._upload_seconds
