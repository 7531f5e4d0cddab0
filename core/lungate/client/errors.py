"""What a failed call means."""

from typing import Any

import grpc

from lungate import wire
from lungate.errors import LungateError
from lungate.results.film import Result
from lungate.results.reasons import Reason, Refusal


class GatewayError(LungateError):
    """The call failed for a cause other than the film.

    `code` is the gRPC status, and `retryable` says whether the same call may succeed later. `request_id` finds the
    call in the gateway's log. It is empty if the gateway did not answer.
    """

    def __init__(
        self,
        message: str,
        code: grpc.StatusCode = grpc.StatusCode.UNKNOWN,
        request_id: str = "",
        retryable: bool = False,
    ) -> None:
        super().__init__(message)
        self.code, self.request_id, self.retryable = code, request_id, retryable


def gateway_error(address: str, error: grpc.RpcError) -> GatewayError:
    code, trailers = error.code(), _trailers(error)
    if code is grpc.StatusCode.RESOURCE_EXHAUSTED:
        retryable = wire.ERROR_TRAILER in trailers  # without it, gRPC itself has refused a message for its size
    else:
        retryable = code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
    message = f"the gateway at {address} gave {code.name}: {error.details()}"
    if request_id := trailers.get(wire.REQUEST_ID_TRAILER, ""):
        message += f" (request {request_id})"
    return GatewayError(message, code, request_id, retryable)


def timeout_error(address: str, seconds: float) -> GatewayError:
    message = f"the gateway at {address} gave no result within {seconds:g} s"
    return GatewayError(message, grpc.StatusCode.DEADLINE_EXCEEDED, retryable=True)


def unreadable_film(error: grpc.RpcError, id: str) -> Result | None:
    """The result that a status stands for, if it says that the film is unreadable."""
    trailers = _trailers(error)
    if wire.REASON_TRAILER not in trailers:
        return None
    name = trailers[wire.REASON_TRAILER].removeprefix("REASON_")
    refusal = Refusal(Reason.__members__.get(name, Reason.CORRUPT), error.details() or "")
    return Result.refused(refusal, trailers.get(wire.RELEASE_TRAILER, ""), id)


def _trailers(error: Any) -> dict[str, str]:
    return {key: str(value) for key, value in error.trailing_metadata() or ()}
