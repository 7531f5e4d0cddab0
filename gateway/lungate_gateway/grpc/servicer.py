"""lungate.v1.ScreeningService."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from lungate import wire
from lungate.errors import Abandoned, LungateError
from lungate.results.film import Request, Result
from lungate.results.reasons import Outcome
from lungate.v1 import screening_pb2 as pb
from lungate_gateway.config import GatewaySettings
from lungate_gateway.grpc.auth import Tokens, caller
from lungate_gateway.grpc.describe import describe
from lungate_gateway.service.admission import USUAL_FILE, Memory, Slots
from lungate_gateway.service.handler import Handler, failure
from lungate_gateway.service.rollout import Rollout

_CODES = {
    "overloaded": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "unavailable": grpc.StatusCode.UNAVAILABLE,
    "abandoned": grpc.StatusCode.DEADLINE_EXCEEDED,
    "internal": grpc.StatusCode.INTERNAL,
}


@asynccontextmanager
async def _as_status(context: Any) -> AsyncIterator[None]:
    """The one place where errors become status codes. Only our own errors' words reach a caller."""
    try:
        yield
    except Exception as error:
        words = str(error) if isinstance(error, LungateError) else "the gateway failed: see its log"
        await context.abort(_CODES[failure(error)], words)


class Servicer:
    def __init__(self, settings: GatewaySettings, rollout: Rollout, screener: Handler, tokens: Tokens | None) -> None:
        self._rollout, self._screener, self._tokens = rollout, screener, tokens
        self._upload_seconds = settings.upload_seconds
        self.films, self._streams = Slots(settings.max_requests, "films"), Slots(settings.max_streams, "streams")
        self.memory = Memory(settings.max_megabytes * 2**20)

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, Any] = {
            # The same on the wire as a unary call, but gRPC leaves it to us when to read the request.
            "Screen": grpc.stream_unary_rpc_method_handler(self._screen, None, pb.ScreenResponse.SerializeToString),
            "ScreenStream": grpc.stream_stream_rpc_method_handler(
                self._stream, None, pb.ScreenStreamResponse.SerializeToString
            ),
            "DescribeRelease": grpc.unary_unary_rpc_method_handler(
                self._describe, None, pb.DescribeReleaseResponse.SerializeToString
            ),
        }
        return grpc.method_handlers_generic_handler(wire.SERVICE, methods)

    def _job(self, context: Any) -> Any:
        return self._screener.job(caller(context, self._tokens), dict(context.invocation_metadata()))

    async def _screen(self, _: Any, context: Any) -> pb.ScreenResponse:
        async with _as_status(context):
            with self._job(context) as job, self.films.take(), await self.memory.reserve(USUAL_FILE) as reservation:
                trailers = [("lungate-request-id", job.record["request_id"])]
                context.set_trailing_metadata(trailers)
                request = await self._upload(context)
                reservation.resize(len(request.image))
                result = await self._screener.screen(job, request)
        del request  # the abort below would keep it alive in a traceback
        if result.outcome is Outcome.ERROR and result.reason_code:
            trailers += [
                (wire.REASON_TRAILER, f"REASON_{result.reason_code.name}"),
                (wire.RELEASE_TRAILER, result.release),
            ]
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, result.reason, tuple(trailers))
        return wire.result_to_wire(result)

    async def _upload(self, context: Any) -> Request:
        try:
            async with asyncio.timeout(self._upload_seconds):
                message = await context.read()
        except TimeoutError as error:
            raise Abandoned(f"the file did not arrive within {self._upload_seconds:g} s") from error
        if message is grpc.aio.EOF:
            raise Abandoned("no request arrived")
        return _parse(wire.request_from_bytes, message)

    async def _stream(self, _: Any, context: Any) -> None:
        """Reads ahead just enough to keep every thread busy, so a fast sender is slowed rather than refused."""
        answers: asyncio.Queue[asyncio.Task[Result] | None] = asyncio.Queue(self._screener.threads)

        async def one(request: Request) -> Result:
            with self._job(context) as job, self.films.take(refuse=False):
                return await self._screener.screen(job, request)

        async def read(group: asyncio.TaskGroup) -> None:
            while (message := await context.read()) is not grpc.aio.EOF:
                request = _parse(
                    lambda raw: wire.request_from_wire(pb.ScreenStreamRequest.FromString(raw).film), message
                )
                del message
                reservation = await self.memory.reserve(len(request.image))
                task = group.create_task(one(request))
                task.add_done_callback(lambda _, held=reservation: held.resize(0))  # type: ignore[misc]
                del request
                await answers.put(task)
            await answers.put(None)

        async with _as_status(context):
            with self._streams.take():
                try:
                    async with asyncio.TaskGroup() as group:
                        group.create_task(read(group))
                        while task := await answers.get():
                            await context.write(pb.ScreenStreamResponse(result=wire.result_to_wire(await task)))
                except ExceptionGroup as errors:
                    raise errors.exceptions[0] from None

    async def _describe(self, _: Any, context: Any) -> pb.DescribeReleaseResponse:
        async with _as_status(context):
            release = self._rollout.routing.live.release
        return describe(release)


def _parse(read: Callable[[bytes], Request], message: bytes) -> Request:
    """Bytes that are no message hold no film, and are answered as an empty file is."""
    try:
        return read(message)
    except DecodeError:
        return Request(b"")
