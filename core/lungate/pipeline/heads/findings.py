"""Findings, of which a film may show any number. Each has its own calibration and threshold."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from lungate.pipeline.heads import Answer
from lungate.pipeline.networks import Tensor, having
from lungate.releases.calibration import Calibration, sigmoid
from lungate.releases.manifest import Release
from lungate.releases.model import Role
from lungate.results.scores import Decision, Finding, FindingDecision

ROLES = (Role.FINDING_LOGITS,)


def answer(release: Release, tensors: Sequence[Tensor]) -> Answer:
    logits = finding_logits(tensors)
    findings = {name: decide(release.heads.findings[name], logits[name]) for name in sorted(logits)}
    if release.target:
        return Answer({"findings": findings})
    any_present = any(finding.decision is FindingDecision.PRESENT for finding in findings.values())
    return Answer({"findings": findings, "decision": Decision.SUSPECTED if any_present else Decision.NOT_SUSPECTED})


def finding_logits(tensors: Sequence[Tensor]) -> dict[str, float]:
    """For each finding, the mean over the models that know it."""
    opinions = defaultdict(list)
    for tensor in having(tensors, Role.FINDING_LOGITS):
        for name, value in zip(tensor.labels, tensor.values.tolist(), strict=True):
            opinions[name].append(value)
    return {name: fmean(values) for name, values in opinions.items()}


def decide(calibration: Calibration | None, log_odds: float) -> Finding:
    if calibration is None:  # the model's own probability, on which nothing may be decided
        return Finding(float(sigmoid(log_odds)), 0.5, FindingDecision.INDETERMINATE)
    probability = float(calibration.probability(log_odds))
    decision = FindingDecision.PRESENT if probability >= calibration.threshold else FindingDecision.ABSENT
    return Finding(probability, calibration.threshold, decision)
