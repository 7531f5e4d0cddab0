"""Screening in the caller's own process, with no gateway."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from lungate.arguments import Pictures, check_many, notebook_pictures, prepare
from lungate.imaging.pool import Decoders
from lungate.imaging.sources import FilmSource
from lungate.machine import cores
from lungate.parallel import in_order
from lungate.results.film import Request, Result
from lungate.results.reasons import Refusal
from lungate.results.study import StudyResult


class Screener:
    """One release, loaded: the starter, the live release of `repository`, or the one that `release` names.

    A film is a path, a file's bytes, a pydicom Dataset or an array. One that cannot be read gives a result whose
    outcome is `error`, and not an exception. A Screener may be shared between threads.
    """

    def __init__(
        self,
        repository: str | os.PathLike[str] | None = None,
        release: str | os.PathLike[str] | None = None,
        *,
        workers: int | None = None,
    ) -> None:
        if workers is not None and workers < 1:
            raise ValueError("workers must be at least 1")
        self._workers = workers or cores()
        with ExitStack() as stack:
            self._decoders = stack.enter_context(Decoders(self._workers))
            # Imported only now, so that the decoder processes start meanwhile.
            from lungate.inference.local import LocalBackend
            from lungate.pipeline.screening import Pipeline
            from lungate.releases.repository import locate

            home, self.release = locate(
                Path(repository) if repository else None, os.fspath(release) if release else None
            )
            self._pipeline = Pipeline.open(LocalBackend(), home, self.release)
            stack.pop_all()
        self._closed = False

    def screen(
        self, film: FilmSource | Request, *, age: float | None = None, pictures: Pictures | None = None
    ) -> Result:
        """`age` is in years. `pictures` are any of "overlay", "mask", "activation" and "residual"."""
        return self._answer(self._prepare(film, age, notebook_pictures(film, pictures)))

    def screen_many(
        self, films: Iterable[FilmSource | Request], *, pictures: Pictures | None = None
    ) -> Iterator[Result]:
        """One result for each film, in order, on every core. Films are taken only as fast as they are screened."""
        check_many(films)

        def job(film: FilmSource | Request) -> Callable[[], Result]:
            if isinstance(film, str | os.PathLike):  # read only when its turn comes, to save memory
                return lambda: self._answer(self._prepare(film, None, pictures))
            request = self._prepare(film, None, pictures)  # now, since the caller may reuse its array or Dataset
            return lambda: self._answer(request)

        return in_order(operator.call, map(job, films), 2 * self._workers)

    def screen_study(
        self,
        films: Iterable[FilmSource | Request],
        *,
        previous: FilmSource | Request | Result | StudyResult | None = None,
        age: float | None = None,
        pictures: Pictures | None = None,
    ) -> StudyResult:
        """One answer for the films of a study, compared with the patient's `previous` film or result."""
        from lungate.pipeline.studies import answer_study

        check_many(films, "screen_study")
        requests = (self._prepare(film, age, pictures) for film in films)
        results = list(in_order(self._answer, requests, 2 * self._workers))
        if isinstance(previous, StudyResult):
            previous = previous.result
        elif previous is not None and not isinstance(previous, Result):
            previous = self.screen(previous, pictures=())
        return answer_study(results, previous, {self.release.name: self.release}, self.release.name)

    def _prepare(self, film: FilmSource | Request, age: float | None, pictures: Pictures | None) -> Request | Result:
        if self._closed:
            raise ValueError("this Screener is closed")
        return prepare(film, age, pictures, self.release.name)

    def _answer(self, request: Request | Result, *, detail: bool = False) -> Result:
        from lungate.imaging.image import DETAIL
        from lungate.pipeline.screening import decode_options, needs_detail

        if isinstance(request, Result):
            return request
        sizes = (*self._pipeline.image_sizes, DETAIL) if detail else self._pipeline.image_sizes
        try:
            image = self._decoders.decode(request.image, **decode_options(request, sizes))
        except Refusal as refusal:
            return Result.refused(refusal, self.release.name, request.id)
        result = self._pipeline.examine(image, request)
        if needs_detail(result.notices) and not detail:
            return self._answer(request, detail=True)
        return result

    def close(self) -> None:
        """End the decoder processes. They also end when the Screener is dropped, or Python exits."""
        self._closed = True
        self._decoders.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
