"""All that the two clients do, but for the waiting."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from numbers import Real

import grpc

from lungate import wire
from lungate.arguments import Pictures, check_many, prepare
from lungate.channels import Tls, is_loopback, open_channel
from lungate.client.errors import gateway_error, unreadable_film
from lungate.client.stream import ResultStream
from lungate.client.study import StudyCall
from lungate.imaging.sources import FilmSource
from lungate.results.film import Request, Result
from lungate.results.study import StudyResult
from lungate.v1 import screening_pb2 as pb
from lungate.v1.screening_pb2_grpc import ScreeningServiceStub

type Film = FilmSource | Request
type PreviousFilm = Film | Result | StudyResult | None
SCREEN_SECONDS = 120
DESCRIBE_SECONDS = 10


class BaseClient:
    def __init__(
        self, address: str = f"127.0.0.1:{wire.DEFAULT_PORT}", *, tls: Tls | None = None, token: str = ""
    ) -> None:
        """Off loopback it uses TLS, with the public authorities unless `tls` names one."""
        if tls is None and not is_loopback(address.rpartition(":")[0] or address):
            tls = Tls()
        self.address = address
        self._channel = open_channel(address, tls)
        self._stub = ScreeningServiceStub(self._channel)
        self._screen = self._channel.unary_unary(
            f"/{wire.SERVICE}/Screen", wire.request_to_bytes, pb.ScreenResponse.FromString
        )
        self._screen_stream: grpc.StreamStreamMultiCallable[bytes, pb.ScreenStreamResponse] = (
            self._channel.stream_stream(f"/{wire.SERVICE}/ScreenStream", None, pb.ScreenStreamResponse.FromString)
        )
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()

    def _result(self, response: Callable[[], pb.ScreenResponse], id: str) -> Result:
        try:
            return wire.result_from_wire(response())
        except grpc.RpcError as error:
            if result := unreadable_film(error, id):
                return result
            raise gateway_error(self.address, error) from error

    def _study_result(self, study: StudyCall, response: Callable[[], pb.ScreenStudyResponse]) -> StudyResult:
        try:
            return study.result(response())
        except grpc.RpcError as error:
            if result := unreadable_film(error, ""):
                return StudyResult(result)
            raise gateway_error(self.address, error) from error
        finally:
            study.check()

    def _description(self, response: Callable[[], pb.DescribeReleaseResponse]) -> pb.DescribeReleaseResponse:
        try:
            return response()
        except grpc.RpcError as error:
            raise gateway_error(self.address, error) from error

    def _stream(self, films: Iterator[Film], pictures: Pictures | None, timeout: float) -> ResultStream:
        start = partial(self._screen_stream, metadata=self._metadata)
        return ResultStream(self.address, start, (prepare(film, None, pictures) for film in films), timeout)


def prepare_study(
    films: Iterable[Film], previous: PreviousFilm, age: float | None, pictures: Pictures | None
) -> StudyCall:
    check_many(films, "screen_study")
    if isinstance(previous, StudyResult):
        previous = previous.result
    elif previous is not None and not isinstance(previous, Result):
        previous = prepare(previous, None, ())
    return StudyCall((prepare(film, age, pictures) for film in films), previous)


def check_timeout(timeout: object) -> None:
    if not isinstance(timeout, Real):
        raise TypeError(f"the timeout is a number of seconds, not {type(timeout).__name__}")
