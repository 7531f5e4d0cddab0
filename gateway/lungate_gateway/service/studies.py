"""A study: its films are screened as a stream, and answered once."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from lungate.limits import MAX_STUDY_FILMS
from lungate.pipeline.studies import answer_study, refuse_study
from lungate.results.film import Request, Result
from lungate.results.study import Previous, StudyResult
from lungate_gateway.service.handler import BadRequest, Call, Handler

ReceivePart = Callable[[], Awaitable[Request | Previous | BadRequest | None]]


async def screen_study(handler: Handler, call: Call, receive: ReceivePart) -> StudyResult:
    parts, results = _Parts(receive), list[Result]()

    async def keep(result: Result) -> None:
        results.append(result)

    releases = handler.releases()  # before and after, since a rollout may come in between
    await handler.screen_stream(call, parts.next_film, keep)
    releases |= handler.releases()

    if parts.fault:
        study = refuse_study(parts.fault, handler.live_release().name)
    else:
        previous = parts.previous_result if parts.previous_index is None else results.pop(parts.previous_index)
        study = answer_study(results, previous, releases, handler.live_release().name)
    return replace(study, request_id=call.request_id)


class _Parts:
    """Reads a study's messages, and hands on those that hold a film to screen."""

    def __init__(self, receive: ReceivePart) -> None:
        self.previous_result: Result | None = None
        self.previous_index: int | None = None  # of the previous film, among all that were handed on
        self.fault = ""  # why the reading ended early
        self._receive = receive
        self._films = 0

    async def next_film(self) -> Request | BadRequest | None:
        part = await self._receive()
        if isinstance(part, Previous):
            if self.previous_result or self.previous_index is not None:
                self.fault = "a study has at most one previous result or film"
                return None
            if isinstance(part.given, Result):
                self.previous_result = part.given
                return await self.next_film()
            self.previous_index = self._films
            return replace(part.given, pictures=())
        self._films += 1
        if part is not None and self._films > MAX_STUDY_FILMS:
            self.fault = f"a study has at most {MAX_STUDY_FILMS} films"
            return None
        return part
