"""The client for ordinary code."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Self

from lungate.arguments import Pictures, check_many, notebook_pictures, prepare
from lungate.channels import Tls
from lungate.client.base import (
    DESCRIBE_SECONDS,
    SCREEN_SECONDS,
    BaseClient,
    Film,
    PreviousFilm,
    check_timeout,
    prepare_study,
)
from lungate.errors import LungateError
from lungate.results.film import Result
from lungate.results.study import StudyResult
from lungate.v1 import screening_pb2 as pb


class Client(BaseClient):
    """A gateway, with the methods of `lungate.Screener`. It may be shared between threads.

    A film that cannot be read gives a result whose outcome is `error`. A call that fails raises `GatewayError`.
    """

    def screen(
        self, film: Film, *, age: float | None = None, pictures: Pictures | None = None, timeout: float = SCREEN_SECONDS
    ) -> Result:
        """A film is a path, a file's bytes, a pydicom Dataset, an array or a `Request`. `timeout` is in seconds."""
        request = prepare(film, age, notebook_pictures(film, pictures))
        if isinstance(request, Result):
            return request
        return self._result(lambda: self._screen(request, timeout, self._metadata), request.id)

    def screen_many(
        self, films: Iterable[Film], *, pictures: Pictures | None = None, timeout: float = SCREEN_SECONDS
    ) -> Iterator[Result]:
        """One result for each film, in order, each within `timeout`. Films are taken as fast as they are screened."""
        check_many(films)
        check_timeout(timeout)
        return self._results(iter(films), pictures, timeout)

    def _results(self, films: Iterator[Film], pictures: Pictures | None, timeout: float) -> Iterator[Result]:
        with closing(self._stream(films, pictures, timeout)) as stream:
            while result := stream.next():
                yield result

    def screen_study(
        self,
        films: Iterable[Film],
        *,
        previous: PreviousFilm = None,
        age: float | None = None,
        pictures: Pictures | None = None,
        timeout: float = SCREEN_SECONDS,
    ) -> StudyResult:
        """One answer for the films of a study, compared with the patient's `previous` film or result."""
        study = prepare_study(films, previous, age, pictures)
        return self._study_result(study, lambda: self._stub.ScreenStudy(study.messages(), timeout, self._metadata))

    def describe(self, *, timeout: float = DESCRIBE_SECONDS) -> pb.DescribeReleaseResponse:
        """The live release."""
        request = pb.DescribeReleaseRequest()
        return self._description(lambda: self._stub.DescribeRelease(request, timeout, self._metadata))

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
