"""A typed client of the gateway."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import grpc

from lungate import wire
from lungate.channels import Tls, is_loopback, open_channel
from lungate.errors import LungateError
from lungate.limits import check_bytes
from lungate.results.film import PictureKind, Request, Result
from lungate.results.reasons import Reason, Refusal
from lungate.v1 import screening_pb2 as pb
from lungate.v1.screening_pb2_grpc import ScreeningServiceStub

__all__ = ["Client", "GatewayError", "PictureKind", "Request", "Result", "Tls"]


class GatewayError(LungateError):
    """The call failed for a cause other than the film."""

    def __init__(self, address: str, error: grpc.RpcError) -> None:
        self.code = error.code()
        super().__init__(f"the gateway at {address} gave {self.code.name}: {error.details()}")


class Client:
    """Safe to share between threads. Off loopback it uses TLS, with the public authorities unless `tls` names one."""

    def __init__(
        self, address: str = f"127.0.0.1:{wire.DEFAULT_PORT}", *, tls: Tls | None = None, token: str = ""
    ) -> None:
        if tls is None and not is_loopback(address.rpartition(":")[0] or address):
            tls = Tls()
        self.address = address
        self._channel = open_channel(address, tls)
        self._stub = ScreeningServiceStub(self._channel)
        self._screen = self._channel.unary_unary(
            f"/{wire.SERVICE}/Screen", wire.request_to_bytes, pb.ScreenResponse.FromString
        )
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()

    def screen(self, film: bytes | Request, *, timeout: float = 120) -> Result:
        """An unreadable file is a result whose outcome is `error`, not an exception."""
        request = film if isinstance(film, Request) else Request(film)
        try:
            check_bytes(len(request.image))
            return wire.result_from_wire(self._screen(request, timeout, self._metadata))
        except Refusal as refusal:
            return Result.refused(refusal, "", request.id)
        except grpc.RpcError as error:
            trailers = {key: str(value) for key, value in error.trailing_metadata() or ()}  # type: ignore[misc,has-type]
            if wire.REASON_TRAILER not in trailers:
                raise GatewayError(self.address, error) from error
            reason = Reason.__members__.get(trailers[wire.REASON_TRAILER].removeprefix("REASON_"), Reason.CORRUPT)
            return Result.refused(Refusal(reason, error.details() or ""), trailers[wire.RELEASE_TRAILER], request.id)

    def screen_many(self, films: Iterable[bytes | Request]) -> Iterator[Result]:
        """One result for each film, in order. Films are read only as fast as the gateway takes them."""
        refused: dict[int, Result] = {}

        def messages() -> Iterator[pb.ScreenStreamRequest]:
            for index, film in enumerate(films):
                request = film if isinstance(film, Request) else Request(film)
                try:
                    check_bytes(len(request.image))
                except Refusal as refusal:  # it would break the stream, so an empty film keeps its place
                    refused[index], request = Result.refused(refusal, "", request.id), Request(b"")
                yield pb.ScreenStreamRequest(film=wire.request_to_wire(request))

        try:
            for index, answer in enumerate(self._stub.ScreenStream(messages(), metadata=self._metadata)):
                yield refused.pop(index) if index in refused else wire.result_from_wire(answer.result)
        except grpc.RpcError as error:
            raise GatewayError(self.address, error) from error

    def describe(self, *, timeout: float = 10) -> pb.DescribeReleaseResponse:
        try:
            return self._stub.DescribeRelease(pb.DescribeReleaseRequest(), timeout, self._metadata)
        except grpc.RpcError as error:
            raise GatewayError(self.address, error) from error

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    address: str, authority: Path | None, certificate: Path | None, key: Path | None, token_file: Path | None
) -> Client:
    """A client from the files that a command's options name."""
    if bool(certificate) != bool(key):
        raise LungateError("a client certificate and its key go together")
    tls = Tls(authority, certificate, key) if authority or certificate else None
    return Client(address, tls=tls, token=token_file.read_text("utf-8-sig").strip() if token_file else "")
