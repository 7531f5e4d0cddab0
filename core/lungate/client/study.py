"""The messages of one ScreenStudy call, and its result."""

from collections.abc import Iterator
from dataclasses import replace

from lungate.results.film import Request, Result
from lungate.results.study import Previous, StudyResult
from lungate.study_wire import part_to_wire, study_from_wire
from lungate.v1 import screening_pb2 as pb


class StudyCall:
    """`films` holds a request for each film, or the result of one that cannot be sent. They are read one at a time."""

    def __init__(self, films: Iterator[Request | Result], previous: Request | Result | None) -> None:
        self._films, self._previous = films, previous
        self._unsent: dict[int, Result] = {}
        self._callers_error: Exception | None = None

    def messages(self) -> Iterator[pb.ScreenStudyRequest]:
        """Runs on a thread of gRPC's, which would turn an exception into the status UNKNOWN."""
        try:
            if self._previous:
                yield part_to_wire(Previous(self._previous))
            for index, film in enumerate(self._films):
                if isinstance(film, Result):  # an empty file keeps its place in the order
                    self._unsent[index] = film
                    yield part_to_wire(Request(b"", film.id))
                else:
                    yield part_to_wire(film)
        except Exception as error:
            self._callers_error = error

    def check(self) -> None:
        """Raises what `films` raised, since any answer is then about a part of the study."""
        if self._callers_error:
            raise self._callers_error

    def result(self, response: pb.ScreenStudyResponse) -> StudyResult:
        """With the true cause for each film that could not be sent."""
        study = study_from_wire(response)
        passed_over = []
        for film in study.passed_over:
            if unsent := self._unsent.get(film.index):
                passed_over.append(replace(film, reason=unsent.reason, reason_code=unsent.reason_code))
            else:
                passed_over.append(film)
        return replace(study, result=self._unsent.get(study.index, study.result), passed_over=tuple(passed_over))
