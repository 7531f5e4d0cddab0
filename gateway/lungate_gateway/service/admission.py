"""How many calls may be open at once.

At the limit a new call is refused, unless an idle one must give way to it. So no caller can keep the others out with
calls that do nothing.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from lungate_gateway.service.callers import Caller, Shares
from lungate_gateway.service.errors import Overloaded


class Slot:
    """One open call. It is idle while the gateway has no film of it to work on."""

    def __init__(self, caller: Caller, cancel_scope: asyncio.Timeout) -> None:
        self.caller, self.cancel_scope = caller, cancel_scope
        self.films = 0
        self.idle_since = time.monotonic()

    @contextmanager
    def busy(self) -> Iterator[None]:
        self.films += 1
        try:
            yield
        finally:
            self.films -= 1
            self.idle_since = time.monotonic()


class Slots:
    """An idle call gives way if its caller has more calls than the new one's would, or after `idle_seconds`."""

    def __init__(self, limit: int, what: str, idle_seconds: float = math.inf) -> None:
        self._limit, self._idle_seconds = limit, idle_seconds
        self._full = f"the gateway is at its limit of {limit} {what}"
        self._taken: list[Slot] = []  # the oldest first
        self._shares = Shares()

    @asynccontextmanager
    async def take(self, caller: Caller) -> AsyncIterator[Slot]:
        """Raises `Overloaded`: at once, or from inside the block if the call must give way."""
        if len(self._taken) >= self._limit:
            self._make_room(caller)
        slot = Slot(caller, asyncio.timeout(None))
        self._taken.append(slot)
        self._shares.add(caller)
        try:
            async with slot.cancel_scope:
                yield slot
        except TimeoutError:
            if not slot.cancel_scope.expired():
                raise
            raise Overloaded(f"{self._full}, and this call gave way to another: try again shortly") from None
        finally:
            self._free(slot)

    def _make_room(self, caller: Caller) -> None:
        stalled_before = time.monotonic() - self._idle_seconds
        candidates = [
            slot
            for slot in reversed(self._taken)  # the newest has the least to lose
            if not slot.films and (slot.idle_since < stalled_before or self._shares.lead(slot.caller, caller) > 1)
        ]
        if not candidates:
            raise Overloaded(f"{self._full}: try again shortly")
        slot = max(candidates, key=lambda slot: self._shares.of(slot.caller))
        slot.cancel_scope.reschedule(0)
        self._free(slot)

    def _free(self, slot: Slot) -> None:
        if slot in self._taken:
            self._taken.remove(slot)
            self._shares.remove(slot.caller)
