"""lungate.v1.ScreeningService. It turns messages into the handler's terms and back, and decides nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from lungate import study_wire, wire
from lungate.results.film import Result
from lungate.results.reasons import Outcome, Reason
from lungate.v1 import screening_pb2 as pb
from lungate_gateway.grpc.describe import describe
from lungate_gateway.grpc.status import abort_unreadable, errors_as_status
from lungate_gateway.service.callers import Caller
from lungate_gateway.service.handler import BadRequest, Call, Handler
from lungate_gateway.service.studies import screen_study


class Servicer:
    def __init__(self, handler: Handler, identify: Callable[[Any], Caller]) -> None:
        self._handler, self._identify = handler, identify

    def methods(self) -> grpc.GenericRpcHandler:
        methods: dict[str, Any] = {
            # The same on the wire as a unary call, but gRPC leaves it to us when to read the request.
            "Screen": grpc.stream_unary_rpc_method_handler(self._screen, None, pb.ScreenResponse.SerializeToString),
            "ScreenStream": grpc.stream_stream_rpc_method_handler(
                self._screen_stream, None, pb.ScreenStreamResponse.SerializeToString
            ),
            "ScreenStudy": grpc.stream_unary_rpc_method_handler(
                self._screen_study, None, pb.ScreenStudyResponse.SerializeToString
            ),
            "DescribeRelease": grpc.unary_unary_rpc_method_handler(
                self._describe_release, None, pb.DescribeReleaseResponse.SerializeToString
            ),
        }
        return grpc.method_handlers_generic_handler(wire.SERVICE, methods)

    async def _screen(self, _: Any, context: Any) -> pb.ScreenResponse:
        receive = partial(_receive, context, wire.request_from_bytes)
        async with errors_as_status(context):
            result = await self._handler.screen(self._call(context), receive)
        if result.outcome is Outcome.ERROR:
            await abort_unreadable(context, result)
        return wire.result_to_wire(result)

    async def _screen_stream(self, _: Any, context: Any) -> None:
        async def send(result: Result) -> None:
            await context.write(pb.ScreenStreamResponse(result=wire.result_to_wire(result)))

        receive = partial(_receive, context, wire.stream_request_from_bytes)
        async with errors_as_status(context):
            await self._handler.screen_stream(self._call(context), receive, send)

    async def _screen_study(self, _: Any, context: Any) -> pb.ScreenStudyResponse:
        receive = partial(_receive, context, study_wire.part_from_bytes)
        async with errors_as_status(context):
            study = await screen_study(self._handler, self._call(context), receive)
        if study.result.reason_code is Reason.BAD_REQUEST:
            await abort_unreadable(context, study.result)
        return study_wire.study_to_wire(study)

    async def _describe_release(self, _: Any, context: Any) -> pb.DescribeReleaseResponse:
        async with errors_as_status(context):
            release = self._handler.live_release()
        return describe(release)

    def _call(self, context: Any) -> Call:
        call = Call(self._identify(context), dict(context.invocation_metadata()))
        context.set_trailing_metadata([(wire.REQUEST_ID_TRAILER, call.request_id)])
        return call


async def _receive[T](context: Any, parse: Callable[[bytes], T]) -> T | BadRequest | None:
    message = await context.read()
    if message is grpc.aio.EOF:
        return None
    try:
        return parse(message)
    except DecodeError:
        return BadRequest("the message is not a request of this method")
    except wire.UnknownPictureKind as error:
        return BadRequest(str(error), error.id)
