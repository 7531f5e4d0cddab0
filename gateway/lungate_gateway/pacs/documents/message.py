"""The result as an HL7 v2.5.1 ORU^R01 message."""

import re
from collections.abc import Mapping, Sequence

import hl7
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lungate.results.extent import Grade
from lungate.results.scores import Decision, Scores
from lungate.results.wording import DISCLAIMER
from lungate_gateway.header import text
from lungate_gateway.pacs.destinations import Kind
from lungate_gateway.pacs.documents import observations
from lungate_gateway.pacs.documents.document import RESEARCH, Document
from lungate_gateway.pacs.documents.observations import Observation, firm_extent
from lungate_gateway.pacs.documents.uids import derived_uid

Field = str | Sequence[str]  # a text, or its components

_SERVICE = observations.private("SCREENING", "Lungate chest screening (research)")
_PRIORITIES = {Grade.SEVERE: ("S", "Stat"), Grade.MODERATE: ("A", "ASAP")}  # from HL7 table 0485
_ROUTINE = ("R", "Routine")
_DELIMITERS = hl7.parse("MSH|^~\\&|")


def make_message(document: Document, *, corrects: bool) -> bytes:
    """`corrects` says that an earlier message went out for this patient and accession number."""
    status = "C" if corrects else "P"  # never final, since no person has verified it
    scores = document.result.scores if document.result else None
    extent = firm_extent(scores)
    priority = _PRIORITIES.get(extent.grade, _ROUTINE) if extent else _ROUTINE
    segments = [
        _header(document),
        _patient(document),
        _request(document, status, priority[0]),
        _segment("TQ1", {1: "1", 9: (*priority, "HL70485")}),
    ]
    for number, fields in enumerate(_observations(document, scores), 1):
        segments.append(_segment("OBX", {1: str(number), 11: status if document.answer else "W", **fields}))
    return "".join(f"{segment}\r" for segment in segments).encode()


def _header(document: Document) -> str:
    # A withdrawal may stand for the same report as a message that goes out with it.
    control_id = derived_uid(document.uid, Kind.MESSAGE if document.answer else Kind.RETRACTION)[-20:]
    fields: dict[int, Field] = {
        3: "LUNGATE",
        7: f"{document.made.astimezone():%Y%m%d%H%M%S%z}",
        9: ("ORU", "R01", "ORU_R01"),
        10: control_id,
        11: "P",
        12: "2.5.1",
        18: "UNICODE UTF-8",
    }
    # MSH-1 and MSH-2 are the delimiters themselves.
    return _segment("MSH|^~\\&", {number - 2: field for number, field in fields.items()})


def _patient(document: Document) -> str:
    source = document.source
    identifier = (text(source, "PatientID"), "", "", text(source, "IssuerOfPatientID"))
    name = _name(text(source, "PatientName"))
    return _segment("PID", {1: "1", 3: identifier, 5: name, 7: text(source, "PatientBirthDate"), 8: source.PatientSex})


def _name(written: str) -> Field:
    """The first of the scripts that DICOM gives a name in. HL7 has the suffix before the prefix."""
    first = next((script for script in written.split("=") if script.strip("^ ")), "")
    if not first:
        return ("",) * 6 + ("U",)  # the field is required, and this is the type of an unspecified name
    family, given, middle, prefix, suffix = [*first.split("^", 4), "", "", "", ""][:5]
    return family, given, middle, suffix, prefix


def _request(document: Document, status: str, priority: str) -> str:
    source = document.source
    accession, day = text(source, "AccessionNumber"), text(source, "StudyDate")
    fields: dict[int, Field] = {
        1: "1",
        3: accession or text(source, "StudyInstanceUID"),
        4: _coded(_SERVICE),
        7: day and day + text(source, "StudyTime")[:6],
        18: accession,
        22: f"{document.made.astimezone():%Y%m%d%H%M%S%z}",
        24: "RAD",
        25: status,
        27: ("",) * 5 + (priority,),  # for receivers that know no TQ1
    }
    return _segment("OBR", fields)


def _observations(document: Document, scores: Scores | None) -> list[dict[int, Field]]:
    found: list[dict[int, Field]] = [
        {2: "TX", 3: _coded(observations.SUMMARY), 5: document.summary, 8: _abnormal_flag(scores)},
        {2: "ST", 3: _coded(codes.DCM.StudyInstanceUID), 5: text(document.source, "StudyInstanceUID")},
        *map(_observation, observations.of_opacity(document) + observations.of_screening(document)),
    ]
    if document.result:
        found.append({2: "ST", 3: _coded(codes.DCM.AlgorithmVersion), 5: document.result.release})
    comments = [RESEARCH, *document.cautions(), *document.figures(), *document.remarks(), DISCLAIMER]
    return [*found, {2: "TX", 3: _coded(codes.DCM.Comment), 5: " ".join(map(_ended, comments))}]


def _observation(observation: Observation) -> dict[int, Field]:
    fields: dict[int, Field] = {3: _coded(observation.name)}
    if site := observation.site:  # OBX-4 tells apart the items that have one name
        fields[4] = f"{site.side.meaning} {site.part.meaning.split()[0]}".lower()
    if isinstance(observation.value, Code):
        return fields | {2: "CE", 5: _coded(observation.value)}
    return fields | {2: "NM", 5: f"{observation.value:g}", 6: _coded(observation.unit)}


def _abnormal_flag(scores: Scores | None) -> str:
    """From HL7 table 0078. A clear film gets none, since "normal" would speak for diseases that nothing looked for."""
    extent = firm_extent(scores)
    if extent and extent.grade is Grade.SEVERE:
        return "AA"
    is_flagged = scores is not None and scores.decision is Decision.SUSPECTED
    return "A" if is_flagged or (extent and extent.total) else ""


def _ended(sentence: str) -> str:
    return sentence if sentence.endswith(".") else f"{sentence}."


def _coded(code: Code) -> Field:
    return code.value, code.meaning, code.scheme_designator


def _segment(start: str, fields: Mapping[int, Field]) -> str:
    """`fields` are by their numbers in the standard."""
    written = [start]
    for number in range(1, max(fields) + 1):
        field = fields.get(number) or ""
        components = [field] if isinstance(field, str) else field
        written.append("^".join(map(_escaped, components)).rstrip("^"))
    return "|".join(written)


def _escaped(component: str) -> str:
    """The library would write other scripts as hexadecimal codes, where the message's UTF-8 holds them as they are."""
    on_one_line = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", component)
    if on_one_line == '""':  # which would tell the receiver to erase what it has
        return "\\X22\\" * 2
    return re.sub(r"[ -~]+", lambda ascii_run: _DELIMITERS.escape(ascii_run[0]), on_one_line)
