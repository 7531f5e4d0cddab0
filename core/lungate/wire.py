"""Requests and results to and from their protobuf messages."""

import re
from dataclasses import replace
from enum import StrEnum
from typing import Any

from google.protobuf.json_format import MessageToDict

from lungate.results.extent import ZONES, Extent, Grade, grade_of
from lungate.results.film import PictureKind, Request, Result
from lungate.results.notices import Notice
from lungate.results.reasons import Reason
from lungate.results.scores import Decision, Finding, FindingDecision, Member, Scores
from lungate.v1 import screening_pb2 as pb

REQUEST_ID_TRAILER = "lungate-request-id"
ERROR_TRAILER = "lungate-error"  # the call failed, for a cause other than its film
REASON_TRAILER = "lungate-reason"  # the film is unreadable
RELEASE_TRAILER = "lungate-release"
DEFAULT_PORT = 50051
SERVICE = pb.DESCRIPTOR.services_by_name["ScreeningService"].full_name
_IMAGE_TAG = b"\x0a"  # field 1, with a length
_IMAGE_HEAD = re.compile(_IMAGE_TAG + rb"([\x80-\xff]{0,4}[\x00-\x7f])")
_TYPED_FIELDS = {*dir(Result), *Result.__dataclass_fields__, *dir(Scores), *Scores.__dataclass_fields__}


class UnknownPictureKind(ValueError):
    def __init__(self, number: int, id: str) -> None:
        super().__init__(f"{number} is no picture kind that this gateway can draw")
        self.id = id  # the request's


def known[E: StrEnum](kind: type[E], wire: Any, number: int) -> E | None:
    """The member that a wire value stands for, or None for zero and for values newer than this program."""
    name = wire.Name(number) if number in wire.values() else ""
    prefix = wire.Name(0).removesuffix("UNSPECIFIED")
    return kind.__members__.get(name.removeprefix(prefix))


def request_to_wire(request: Request) -> pb.ScreenRequest:
    pictures = [f"PICTURE_KIND_{kind.name}" for kind in map(PictureKind, request.pictures)]
    return pb.ScreenRequest(image=bytes(request.image), id=request.id, age_years=request.age, pictures=pictures)  # type: ignore[arg-type]


def request_from_wire(message: pb.ScreenRequest) -> Request:
    """Raises `UnknownPictureKind`."""
    kinds = []
    for number in dict.fromkeys(message.pictures):
        kind = known(PictureKind, pb.PictureKind, number)
        if kind is None:
            raise UnknownPictureKind(number, message.id)
        kinds.append(kind)
    return Request(message.image, message.id, optional(message, "age_years"), tuple(kinds))


def request_to_bytes(request: Request) -> bytes:
    """The same bytes as protobuf's, which would copy the file three times on the way."""
    return b"".join(_request_parts(request))


def _request_parts(request: Request) -> list[bytes | memoryview]:
    rest = request_to_wire(replace(request, image=b"")).SerializeToString()
    return [_IMAGE_TAG, _to_varint(len(request.image)), request.image, rest]


def request_from_bytes(message: bytes | memoryview) -> Request:
    """Leaves the file where it is if it comes first, as every protobuf library puts it. Raises `DecodeError`."""
    if head := _IMAGE_HEAD.match(message):
        end = head.end() + _from_varint(head[1])
        if end <= len(message):
            rest = pb.ScreenRequest.FromString(bytes(message[end:]))
            if not rest.image:  # else a later value replaces the first
                return replace(request_from_wire(rest), image=memoryview(message)[head.end() : end])
    return request_from_wire(pb.ScreenRequest.FromString(bytes(message)))


def stream_request_to_bytes(request: Request) -> bytes:
    """A stream's message holds its film in field 1, as a request does its file."""
    parts = _request_parts(request)
    return b"".join([_IMAGE_TAG, _to_varint(sum(map(len, parts))), *parts])


def stream_request_from_bytes(message: bytes) -> Request:
    """Like `request_from_bytes`, it leaves the file where it is."""
    if (head := _IMAGE_HEAD.match(message)) and head.end() + _from_varint(head[1]) == len(message):
        return request_from_bytes(memoryview(message)[head.end() :])
    return request_from_wire(pb.ScreenStreamRequest.FromString(message).film)


def _to_varint(number: int) -> bytes:
    """Protobuf's form of a length: seven bits to a byte, lowest first, with the top bit set while more follow."""
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _from_varint(encoded: bytes) -> int:
    return sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(encoded))


def result_to_wire(result: Result) -> pb.ScreenResponse:
    fields: dict[str, Any] = {}
    if scores := result.scores:
        findings = {
            name: vars(finding) | {"decision": f"FINDING_DECISION_{finding.decision.name}"}
            for name, finding in scores.findings.items()
        }
        fields = vars(scores) | {
            "covid_probability": scores.covid_probability,
            "decision": f"DECISION_{scores.decision.name}",
            "members": [vars(member) for member in scores.members],
            "findings": findings,
        }
        if extent := scores.extent:
            fields["extent"] = vars(extent) | {"grade": f"GRADE_{extent.grade.name}"}
    return pb.ScreenResponse(
        id=result.id,
        outcome=pb.Outcome.Value(f"OUTCOME_{result.outcome.name}"),
        reason_code=pb.Reason.Value(f"REASON_{result.reason_code.name if result.reason_code else 'UNSPECIFIED'}"),
        reason=result.reason,
        release=result.release,
        instance_uid=result.instance_uid,
        study_uid=result.study_uid,
        summary=result.summary,
        age_years=result.age_years,
        notices=[pb.Notice(code=notice.code, text=notice.text) for notice in result.notices],
        warnings=result.warnings,
        pictures=[
            pb.Picture(kind=pb.PictureKind.Value(f"PICTURE_KIND_{kind.name}"), png=png)
            for kind, png in result.pictures.items()
        ],
        **fields,
        **result.extras,
    )


def result_from_wire(message: pb.ScreenResponse) -> Result:
    scores, reason = None, known(Reason, pb.Reason, message.reason_code)
    if message.outcome == pb.OUTCOME_SCREENED:
        scores = _scores_from_wire(message)
    elif reason is None:
        reason = Reason.NOT_A_CHEST if message.outcome == pb.OUTCOME_NOT_SCREENED else Reason.CORRUPT
    pictures = {known(PictureKind, pb.PictureKind, picture.kind): picture.png for picture in message.pictures}
    return Result(
        release=message.release,
        scores=scores,
        reason_code=reason,
        reason=message.reason,
        id=message.id,
        instance_uid=message.instance_uid,
        study_uid=message.study_uid,
        age_years=optional(message, "age_years"),
        notices=tuple(Notice(notice.code, notice.text) for notice in message.notices),
        extras=_extras_from_wire(message),
        pictures={kind: png for kind, png in pictures.items() if kind},
    )


def _scores_from_wire(message: pb.ScreenResponse) -> Scores:
    """A proto's maps have no order, so they are sorted, as the pipeline's are."""
    findings = {}
    for name, finding in sorted(message.findings.items()):
        decision = known(FindingDecision, pb.FindingDecision, finding.decision) or FindingDecision.INDETERMINATE
        findings[name] = Finding(finding.probability, finding.threshold, decision)
    return Scores(
        decision=known(Decision, pb.Decision, message.decision) or Decision.INDETERMINATE,
        doubts=tuple(message.doubts),
        out_of_range=message.out_of_range,
        target=message.target or None,
        threshold=optional(message, "threshold"),
        prevalence=optional(message, "prevalence"),
        probabilities=dict(sorted(message.probabilities.items())),
        members=tuple(Member(m.name, m.probability, dict(sorted(m.logits.items()))) for m in message.members),
        findings=findings,
        extent=_extent_from_wire(message.extent) if message.HasField("extent") else None,
        opacity_leads=message.opacity_leads,
        anomaly_score=optional(message, "anomaly_score"),
        anomaly_percentile=optional(message, "anomaly_percentile"),
        anomaly_scores=dict(sorted(message.anomaly_scores.items())),
        limits=tuple(message.limits),
    )


def _extent_from_wire(message: pb.Extent) -> Extent:
    grade = known(Grade, pb.Grade, message.grade) or grade_of(message.total)
    return Extent(message.right, message.left, message.total, grade, {zone: message.zones[zone] for zone in ZONES})


def optional(message: Any, name: str) -> float | None:
    return getattr(message, name) if message.HasField(name) else None


def _extras_from_wire(message: pb.ScreenResponse) -> dict[str, Any]:
    """The fields of the proto that neither `Result` nor `Scores` names."""
    others = {field.name: value for field, value in message.ListFields() if field.name not in _TYPED_FIELDS}
    if not others:
        return {}
    return MessageToDict(type(message)(**others), preserving_proto_field_name=True)
