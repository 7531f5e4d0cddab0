"""The one place where failures become gRPC statuses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc

from lungate import wire
from lungate.errors import LungateError
from lungate.results.film import Result
from lungate_gateway.observability.metrics import Failure
from lungate_gateway.service.errors import failure_of

_CODES = {
    Failure.OVERLOADED: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Failure.UNAUTHENTICATED: grpc.StatusCode.UNAUTHENTICATED,
    Failure.UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
    Failure.ABANDONED: grpc.StatusCode.DEADLINE_EXCEEDED,
    Failure.INTERNAL: grpc.StatusCode.INTERNAL,
}


@asynccontextmanager
async def errors_as_status(context: Any) -> AsyncIterator[None]:
    """Only the text of our own errors reaches a caller. Any other might quote a patient's file."""
    try:
        yield
    except Exception as error:
        failure = failure_of(error)
        details = str(error) if isinstance(error, LungateError) else "the gateway failed: see its log"
    else:
        return
    await abort(context, failure, details)


async def abort(context: Any, failure: Failure, details: str) -> None:
    await _abort(context, _CODES[failure], details, {wire.ERROR_TRAILER: failure.value})


async def abort_unreadable(context: Any, result: Result) -> None:
    """Clients take any status with a reason trailer for an unreadable film, so no other status may have one."""
    assert result.reason_code
    trailers = {wire.REASON_TRAILER: f"REASON_{result.reason_code.name}", wire.RELEASE_TRAILER: result.release}
    await _abort(context, grpc.StatusCode.INVALID_ARGUMENT, result.reason, trailers)


async def _abort(context: Any, code: grpc.StatusCode, details: str, trailers: dict[str, str]) -> None:
    await context.abort(code, details, (*context.trailing_metadata(), *trailers.items()))
