"""Who is calling, and how much of the gateway each caller holds."""

from collections import Counter
from typing import NamedTuple


class Caller(NamedTuple):
    name: str  # of its token or certificate. Several programs may share one
    connection: str  # any text that tells one network connection from another


class Shares:
    """Counts what callers hold: by name, and by connection among those of one name."""

    def __init__(self) -> None:
        self._counts: Counter[str | Caller] = Counter()

    def add(self, caller: Caller) -> None:
        self._counts[caller.name] += 1
        self._counts[caller] += 1

    def remove(self, caller: Caller) -> None:
        for key in (caller.name, caller):
            self._counts[key] -= 1
            if not self._counts[key]:
                del self._counts[key]

    def of(self, caller: Caller) -> tuple[int, int]:
        return self._counts[caller.name], self._counts[caller]

    def lead(self, caller: Caller, over: Caller) -> int:
        """How many more one caller holds than another."""
        if caller.name != over.name:
            return self._counts[caller.name] - self._counts[over.name]
        return self._counts[caller] - self._counts[over]
