"""The ways in which a call can end without a result."""

import asyncio

from lungate.errors import Abandoned, BackendError, LungateError
from lungate_gateway.observability.metrics import Failure


class Overloaded(LungateError):
    """There is no room for the call now. It may be tried again."""


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, asyncio.CancelledError | Abandoned):
        return Failure.ABANDONED
    if isinstance(error, Overloaded):
        return Failure.OVERLOADED
    if isinstance(error, BackendError):
        return Failure.UNAVAILABLE
    return Failure.INTERNAL
