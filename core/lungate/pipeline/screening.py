"""The one way from a file's bytes to its result. Every interface gets its answer here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import cv2

from lungate.imaging.image import GreyImage
from lungate.imaging.pool import Decoders
from lungate.inference.backend import Backend, Runner
from lungate.pipeline.evidence import UNOBSERVED, Observer, observe
from lungate.pipeline.overlays import draw
from lungate.pipeline.scoring import score
from lungate.releases.manifest import Release
from lungate.results.film import PictureKind, Request, Result
from lungate.results.reasons import Reason, Refusal

cv2.setNumThreads(0)  # films run side by side, one to a core


@dataclass(frozen=True)
class Pipeline:
    """One release with its models loaded. A film that starts on it ends on it."""

    release: Release
    runner: Runner

    @classmethod
    def open(cls, backend: Backend, release: Release) -> Self:
        return cls(release, backend.open(release.models.files))

    def with_detail(self, picture: GreyImage, request: Request, decoders: Decoders) -> GreyImage:
        """A second decoding, so that the usual picture is the same whichever releases are loaded."""
        size = self.release.models.detail
        return replace(picture, detail=decoders.decode(request.image, size=size).pixels) if size else picture

    def examine(self, picture: GreyImage, request: Request, observer: Observer = UNOBSERVED) -> Result:
        tags = picture.tags
        result = Result(self.release.name, id=request.id, instance_uid=tags.instance_uid, study_uid=tags.study_uid)
        try:
            evidence = observe(self.runner, self.release.models, picture, observer)
        except Refusal as refusal:
            return replace(result, reason_code=refusal.reason, reason=refusal.words)
        with observer.stage("answer"):
            scores = score(self.release, evidence, tags.age if request.age is None else request.age)
            pictures = {kind: draw(kind, self.release, picture, evidence) for kind in request.pictures}
        warnings = (*picture.warnings, *evidence.lungs.pose.warnings())
        return replace(result, scores=scores, warnings=warnings, pictures=pictures)


def screen(
    request: Request, decoders: Decoders, choose: Callable[[str], Pipeline], observer: Observer = UNOBSERVED
) -> tuple[Result, GreyImage | None]:
    """Decode a film, and answer with the pipeline that `choose` gives for its study UID."""
    try:
        if request.age is not None and not 0 <= request.age <= 150:
            raise Refusal(Reason.BAD_REQUEST, "the age must be from 0 to 150 years")
        with observer.stage("decode"):
            picture = decoders.decode(request.image, preview=PictureKind.OVERLAY in request.pictures)
            pipeline = choose(picture.tags.study_uid)
            picture = pipeline.with_detail(picture, request, decoders)
    except Refusal as refusal:
        return Result.refused(refusal, choose(refusal.study_uid).release.name, request.id), None
    return pipeline.examine(picture, request, observer), picture
