"""The result as a Comprehensive SR, on template TID 1500."""

from collections.abc import Sequence

from highdicom import sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lungate.results.wording import DISCLAIMER
from lungate_gateway.pacs.destinations import Kind
from lungate_gateway.pacs.documents import observations
from lungate_gateway.pacs.documents.document import RESEARCH, Document
from lungate_gateway.pacs.documents.objects import encode, evidence_for, reference_to, series
from lungate_gateway.pacs.documents.observations import Observation, Site
from lungate_gateway.pacs.documents.uids import derived_uid

_CHEST_XRAY = Code("399208008", "SCT", "Plain chest X-ray")
_CONTAINS = sr.RelationshipTypeValues.CONTAINS


def make_report(document: Document) -> bytes:
    groups = [_screening_group(document)]
    if of_opacity := observations.of_opacity(document):
        zones = observations.opaque_zones(document.result.scores if document.result else None)
        groups.append(_group(document, "Lungate opacity", of_opacity, zones))
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid("device"), "Lungate", "Lungate", "Lungate")
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=_CHEST_XRAY,
        imaging_measurements=groups,
    )
    predecessors = [reference_to(study_uid, uid, Kind.REPORT) for study_uid, uid in document.predecessors]
    report = sr.ComprehensiveSR(
        [evidence_for(document.source)],
        content[0],
        is_complete=True,
        previous_versions=predecessors or None,
        **series(document, Kind.REPORT),
    )
    return encode(report, document)


def _screening_group(document: Document) -> sr.MeasurementsAndQualitativeEvaluations:
    group = _group(document, "Lungate screening", observations.of_screening(document), [])
    items = group[0].ContentSequence
    first_finding = next(at for at, item in enumerate(items) if item.relationship_type is _CONTAINS)
    items.insert(first_finding, sr.TextContentItem(observations.SUMMARY, document.summary, _CONTAINS))
    for text in (RESEARCH, *document.cautions(), *document.figures(), *document.remarks(), DISCLAIMER):
        items.append(sr.TextContentItem(codes.DCM.Comment, text, _CONTAINS))
    return group


def _group(
    document: Document, name: str, found: Sequence[Observation], zones: Sequence[Site]
) -> sr.MeasurementsAndQualitativeEvaluations:
    """It has a finding only with opaque zones, since a program may look no further than that."""
    measurements, evaluations = [], []
    for each in found:
        if isinstance(each.value, Code):
            evaluations.append(sr.QualitativeEvaluation(each.name, each.value))
        else:
            where = [_finding_site(each.site)] if each.site else None
            measurements.append(sr.Measurement(each.name, each.value, each.unit, finding_sites=where))
    film = evidence_for(document.source)
    return sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(derived_uid(document.uid, name), name),
        algorithm_id=sr.AlgorithmIdentification("Lungate", document.result.release) if document.result else None,
        finding_type=observations.ABNORMAL_OPACITY if zones else None,
        finding_sites=list(map(_finding_site, zones)) or [sr.FindingSite(observations.LUNG)],
        measurements=measurements,
        qualitative_evaluations=evaluations,
        source_images=[sr.SourceImageForMeasurementGroup(film.SOPClassUID, film.SOPInstanceUID)],
    )


def _finding_site(site: Site) -> sr.FindingSite:
    return sr.FindingSite(site.part, laterality=site.side)
