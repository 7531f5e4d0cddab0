"""A study and its result to and from their protobuf messages."""

from typing import Any

from lungate import wire
from lungate.results import study_wording
from lungate.results.change import Change, Direction, NotCompared
from lungate.results.choice import Choice, Omission, PassedOver
from lungate.results.film import Request
from lungate.results.reasons import Reason
from lungate.results.study import Previous, StudyResult
from lungate.v1 import screening_pb2 as pb


def part_to_wire(part: Request | Previous) -> pb.ScreenStudyRequest:
    if isinstance(part, Request):
        return pb.ScreenStudyRequest(film=wire.request_to_wire(part))
    if isinstance(part.given, Request):
        return pb.ScreenStudyRequest(previous_film=wire.request_to_wire(part.given))
    result = wire.result_to_wire(part.given)
    result.ClearField("pictures")
    return pb.ScreenStudyRequest(previous_result=result)


def part_from_bytes(data: bytes) -> Request | Previous:
    """Raises `DecodeError` or `wire.UnknownPictureKind`."""
    message = pb.ScreenStudyRequest.FromString(data)
    if message.HasField("previous_result"):
        return Previous(wire.result_from_wire(message.previous_result))
    if message.HasField("previous_film"):
        return Previous(wire.request_from_wire(message.previous_film))
    return wire.request_from_wire(message.film)


def study_to_wire(study: StudyResult) -> pb.ScreenStudyResponse:
    passed_over = [
        vars(film) | {"omission": _name("OMISSION", film.omission), "reason_code": _name("REASON", film.reason_code)}
        for film in study.passed_over
    ]
    fields: dict[str, Any] = {"choice": _name("CHOICE", study.choice), "passed_over": passed_over}
    if change := study.change:
        fields["change"] = vars(change) | {
            "direction": _name("DIRECTION", change.direction),
            "reason_code": _name("NOT_COMPARED", change.reason_code),
            "text": study_wording.change(change),
        }
    return pb.ScreenStudyResponse(
        summary=study.summary,
        result=wire.result_to_wire(study.result),
        index=study.index,
        choice_text=study.choice_text,
        request_id=study.request_id,
        **fields,
    )


def study_from_wire(message: pb.ScreenStudyResponse) -> StudyResult:
    return StudyResult(
        result=wire.result_from_wire(message.result),
        index=message.index,
        choice=wire.known(Choice, pb.Choice, message.choice) or Choice.LATEST,
        passed_over=tuple(map(_passed_over_from_wire, message.passed_over)),
        change=_change_from_wire(message.change) if message.HasField("change") else None,
        request_id=message.request_id,
    )


def _passed_over_from_wire(message: pb.PassedOver) -> PassedOver:
    omission = wire.known(Omission, pb.Omission, message.omission) or Omission.NOT_SCREENED
    reason_code = wire.known(Reason, pb.Reason, message.reason_code)
    return PassedOver(message.index, omission, message.reason, reason_code, message.id, message.instance_uid)


def _change_from_wire(message: pb.Change) -> Change:
    return Change(
        direction=wire.known(Direction, pb.Direction, message.direction),
        reason_code=wire.known(NotCompared, pb.NotCompared, message.reason_code),
        previous_total=wire.optional(message, "previous_total"),
        difference=wire.optional(message, "difference"),
        noise=wire.optional(message, "noise"),
        previous_study_uid=message.previous_study_uid,
    )


def _name(prefix: str, code: str | None) -> str:
    return f"{prefix}_{code or 'unspecified'}".upper()
