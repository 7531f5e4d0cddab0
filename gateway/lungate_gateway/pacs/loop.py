"""The loop that each of the bridge's workers runs."""

import logging
import threading
from collections.abc import Callable

from lungate.errors import LungateError

log = logging.getLogger(__name__)


def keep_working(step: Callable[[], bool], stopping: threading.Event) -> None:
    """`step` says whether it got anything done. Nothing that goes wrong with it may end the loop."""
    while not stopping.is_set():
        try:
            if not step():
                stopping.wait(0.2)
        except Exception:
            log.exception("the queue cannot be used")
            stopping.wait(1)


def cause_of(error: Exception) -> str:
    """Only the text of our own errors may be recorded. Any other might quote a patient's file."""
    if isinstance(error, LungateError):
        return str(error)
    log.error("a step failed", exc_info=error)
    return f"the bridge failed with {type(error).__name__}"
