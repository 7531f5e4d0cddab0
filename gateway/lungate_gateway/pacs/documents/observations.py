"""A result as coded items, which the report and the HL7 message both carry."""

from dataclasses import dataclass

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lungate.results.change import Change, Direction
from lungate.results.extent import FULL_LUNG, LEVELS, OPACITY, SIDES, Extent, Grade
from lungate.results.scores import Decision, FindingDecision, Scores
from lungate.results.wording import affected_levels, headline
from lungate_gateway.pacs.documents.document import Document

SUMMARY = codes.LN.Summary
LUNG = codes.SCT.Lung
ABNORMAL_OPACITY = codes.DCM.AbnormalOpacity

_SUSPECTED_COVID = Code("840544004", "SCT", "Suspected COVID-19")
_PERCENT = Code("%", "UCUM", "Percent")
_SIDES = {"right": codes.SCT.Right, "left": codes.SCT.Left}
_LEVELS = {"upper": codes.SCT.UpperZoneOfLung, "middle": codes.SCT.MiddleZoneOfLung, "lower": codes.SCT.LowerZoneOfLung}
_PRESENCE = {
    FindingDecision.PRESENT: codes.CID240.Present,
    FindingDecision.ABSENT: codes.CID240.Absent,
    FindingDecision.INDETERMINATE: codes.CID240.Undetermined,
}
_SEVERITY = {
    Grade.MILD: codes.CID3716.Mild,
    Grade.MODERATE: codes.CID3716.Moderate,
    Grade.SEVERE: codes.CID3716.Severe,
}
_DIFFERENCE = {
    Direction.WORSE: codes.CID6134.IncreaseInSize,
    Direction.BETTER: codes.CID6134.DecreaseInSize,
    Direction.UNCHANGED: codes.CID6134.NoSignificantChangesInTheFinding,
}


@dataclass(frozen=True)
class Site:
    part: Code
    side: Code


@dataclass(frozen=True)
class Observation:
    name: Code
    value: Code | float
    unit: Code = codes.UCUM.NoUnits
    site: Site | None = None


def private(value: str, meaning: str) -> Code:
    return Code(value, "99LUNGATE", meaning[:64])


def of_screening(document: Document) -> list[Observation]:
    """The decision on the release's target, with the numbers that the release gives."""
    scores = document.result.scores if document.result else None
    found = [Observation(private("RESULT", "Screening result"), _verdict(document))]
    if not scores or scores.out_of_range:
        return found
    shares = {
        codes.DCM.Probability: scores.probability,
        private("THRESHOLD", "Decision threshold"): scores.threshold,
        private("PREVALENCE", "Assumed prevalence"): scores.prevalence,
    }
    found += [_percent(name, share) for name, share in shares.items() if share is not None]
    if scores.anomaly_percentile is not None and scores.anomaly_score is not None:
        found.append(_percent(private("ANOMALY_PCT", "Anomaly percentile"), scores.anomaly_percentile / 100))
        found.append(Observation(private("ANOMALY", "Anomaly score"), round(scores.anomaly_score, 3)))
    return found


def of_opacity(document: Document) -> list[Observation]:
    """Nothing, for a release that does not look for it. A film in doubt gets no extent."""
    scores = document.result.scores if document.result else None
    if not (document.answer and scores and (finding := scores.findings.get(OPACITY))):
        return []
    found = [Observation(private("OPACITY", "Lung opacity"), _PRESENCE[finding.decision])]
    if not scores.out_of_range:
        found.append(_percent(private("OPACITY_PROB", "Probability of lung opacity"), finding.probability))
    if extent := firm_extent(scores):
        found += _of_extent(extent)
    return found + _of_change(document.answer.change)


def opaque_zones(scores: Scores | None) -> list[Site]:
    """Those that the summary names."""
    if not (extent := firm_extent(scores)):
        return []
    return [Site(_LEVELS[level], _SIDES[side]) for side in SIDES for level in affected_levels(extent, side)]


def firm_extent(scores: Scores | None) -> Extent | None:
    return scores.firm_extent if scores else None


def _verdict(document: Document) -> Code:
    """A suspicion, never a diagnosis."""
    if not document.result:
        return private("WITHDRAWN", "Withdrawn")
    if not (scores := document.result.scores):
        return private("NOT_SCREENED", "Not screened")
    if scores.decision is Decision.SUSPECTED and scores.target == "covid":
        return _SUSPECTED_COVID
    return private(scores.decision.name, headline(scores))


def _of_extent(extent: Extent) -> list[Observation]:
    found = [Observation(private("EXTENT", "Extent of opacity"), extent.total, _scale(2 * FULL_LUNG))]
    if extent.grade is Grade.NONE:
        return found
    found.append(Observation(Code("246112005", "SCT", "Severity"), _SEVERITY[extent.grade]))
    for side, of_lung in zip(SIDES, (extent.right, extent.left), strict=True):
        name = private("LUNG_EXTENT", "Extent of opacity in one lung")
        found.append(Observation(name, of_lung, _scale(FULL_LUNG), Site(LUNG, _SIDES[side])))
        for level in LEVELS:
            name, site = private("OPAQUE_SHARE", "Opaque share of a zone"), Site(_LEVELS[level], _SIDES[side])
            found.append(_percent(name, extent.zones[f"{side}_{level}"], site))
    return found


def _of_change(change: Change | None) -> list[Observation]:
    if not (change and change.direction and change.previous_total is not None and change.difference is not None):
        return []
    return [
        Observation(codes.DCM.QualitativeDifference, _DIFFERENCE[change.direction]),
        Observation(private("PREVIOUS_EXTENT", "Previous extent"), change.previous_total, _scale(2 * FULL_LUNG)),
        Observation(private("EXTENT_CHANGE", "Change of extent"), change.difference),
    ]


def _percent(name: Code, share: float, site: Site | None = None) -> Observation:
    return Observation(name, round(100 * share, 2), _PERCENT, site)


def _scale(top: int) -> Code:
    """In the form that PS3.16 gives to a scale with no unit."""
    return Code(f"{{0:{top}}}", "UCUM", f"range: 0:{top}")
