"""The result as a Comprehensive SR, on template TID 1500."""

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from lungate.results.film import Result
from lungate.results.scores import Decision, Scores
from lungate.results.wording import DISCLAIMER, finding_figures, headline, sentence
from lungate_gateway.pacs.objects import RESEARCH, encode, evidence_for, new_uid, series

_CHEST_XRAY = Code("399208008", "SCT", "Plain chest X-ray")
_LUNG = Code("39607008", "SCT", "Lung")
_SUSPECTED_COVID = Code("840544004", "SCT", "Suspected COVID-19")
_PROBABILITY = Code("122157", "DCM", "Probability")
_PERCENT = Code("%", "UCUM", "Percent")


def _private(value: str, meaning: str) -> Code:
    return Code(value, "99LUNGATE", meaning[:64])


def make_report(source: Dataset, result: Result) -> bytes:
    scores, evidence = result.scores, evidence_for(source)
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(new_uid(), "Lungate screening"),
        algorithm_id=sr.AlgorithmIdentification("Lungate", result.release),
        finding_sites=[sr.FindingSite(_LUNG)],
        measurements=_measurements(scores) if scores else None,
        qualitative_evaluations=[sr.QualitativeEvaluation(_private("RESULT", "Screening result"), _verdict(scores))],
        source_images=[sr.SourceImageForMeasurementGroup(evidence.SOPClassUID, evidence.SOPInstanceUID)],
    )
    causes = (*scores.doubts, *result.warnings) if scores else (result.reason,)
    remarks = [*finding_figures(scores), *scores.limits] if scores else []
    for text in (RESEARCH, *map(sentence, causes), *remarks, DISCLAIMER):
        group[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, text, sr.RelationshipTypeValues.CONTAINS))
    device = sr.DeviceObserverIdentifyingAttributes(generate_uid(None, ["Lungate"]), "Lungate", "Lungate", "Lungate")
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=_CHEST_XRAY,
        imaging_measurements=[group],
    )
    return encode(sr.ComprehensiveSR([evidence], content[0], is_complete=True, **series(9001, "report")), source)


def _verdict(scores: Scores | None) -> Code:
    """A suspicion, never a diagnosis."""
    if not scores:
        return _private("NOT_SCREENED", "Not screened")
    if scores.decision is Decision.SUSPECTED and scores.target == "covid":
        return _SUSPECTED_COVID
    return _private(scores.decision.name, headline(scores))


def _measurements(scores: Scores) -> list[sr.Measurement]:
    """Those that the release gives."""
    shares = {
        _PROBABILITY: scores.probability,
        _private("THRESHOLD", "Decision threshold"): scores.threshold,
        _private("PREVALENCE", "Assumed prevalence"): scores.prevalence,
    }
    found = [
        sr.Measurement(name, round(100 * share, 2), _PERCENT) for name, share in shares.items() if share is not None
    ]
    if scores.anomaly_percentile is not None and scores.anomaly_score is not None:
        percentile, score = round(scores.anomaly_percentile, 2), round(scores.anomaly_score, 3)
        found.append(sr.Measurement(_private("ANOMALY_PCT", "Anomaly percentile"), percentile, _PERCENT))
        found.append(sr.Measurement(_private("ANOMALY", "Anomaly score"), score, codes.UCUM.NoUnits))
    return found
