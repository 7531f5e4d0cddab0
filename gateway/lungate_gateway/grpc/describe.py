"""A release as the answer to DescribeRelease."""

from lungate.releases.manifest import Release
from lungate.v1 import screening_pb2 as pb


def describe(release: Release) -> pb.DescribeReleaseResponse:
    described = pb.DescribeReleaseResponse(
        name=release.name,
        findings=sorted(release.heads.findings),
        minimum_age_years=release.ages[0],
        maximum_age_years=release.ages[1],
        models=[pb.Model(name=model.name, version=model.version, sha256=model.sha256) for model in release.models],
        quality={} if release.quality_from else release.quality,
        limits=release.limits,
    )
    if classes := release.heads.classes:
        described.classes.extend(classes.names)
        described.target = classes.target
        described.threshold = classes.calibration.threshold
        described.prevalence = classes.calibration.prevalence
        described.target_sensitivity = classes.calibration.target_sensitivity
    return described
