"""A release as the answer to DescribeRelease."""

from lungate.releases.manifest import Release
from lungate.v1 import screening_pb2 as pb


def describe(release: Release) -> pb.DescribeReleaseResponse:
    calibration = release.calibration
    return pb.DescribeReleaseResponse(
        name=release.name,
        classes=release.models.classes,
        target=release.target,
        threshold=calibration.threshold,
        prevalence=calibration.prevalence,
        target_sensitivity=calibration.target_sensitivity,
        minimum_age_years=release.doubts.ages[0],
        maximum_age_years=release.doubts.ages[1],
        models=[
            pb.Model(name=model.name, version=model.version, sha256=model.sha256) for model in release.models.files
        ],
        quality=release.quality,
        limits=release.limits,
    )
