"""Screening through a gateway that may be busy, or away for a while."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace

from lungate.arguments import Pictures
from lungate.client import Client, GatewayError
from lungate.results.film import Result

FILM_SECONDS = 60  # enough for a gateway or a Triton to restart
_FIRST_CALL_SECONDS = 3  # a gateway that has never answered is more likely a wrong address
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5


class RetryingClient:
    """Tries a call again for as long as that may help, or until `stopping` is set."""

    def __init__(self, client: Client, stopping: threading.Event) -> None:
        self._client, self._stopping = client, stopping
        self.live = self._retry(client.describe, _FIRST_CALL_SECONDS)

    def screen(self, film: bytes, *, age: float | None, pictures: Pictures) -> Result:
        result = self._retry(lambda: self._client.screen(film, age=age, pictures=pictures), FILM_SECONDS)
        return replace(result, release=result.release or self.live.name)  # a file that was never sent has none

    def _retry[T](self, call: Callable[[], T], seconds: float) -> T:
        deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
        while True:
            try:
                return call()
            except GatewayError as error:
                if not error.retryable or time.monotonic() + pause > deadline or self._stopping.wait(pause):
                    raise
            pause = min(2 * pause, _LONGEST_PAUSE)
