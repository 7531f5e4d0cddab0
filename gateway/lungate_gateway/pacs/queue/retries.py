"""When a study or a delivery that has failed is tried again."""

import time
from dataclasses import dataclass
from typing import Any

# Wait twice as long as last time. Its parameters are those of `Retries.values`.
NEXT_TRY = "tries = tries + 1, error = :error, due = :now + min(:longest, 1 << min(tries, 20))"


@dataclass(frozen=True)
class Retries:
    longest_seconds: float  # between two tries
    give_up_seconds: float

    def values(self, error: str) -> dict[str, Any]:
        now = time.time()
        return {
            "error": error,
            "now": now,
            "longest": self.longest_seconds,
            "give_up_before": now - self.give_up_seconds,
        }
