"""The one way from a file's bytes to its result. Every interface gets its answer here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from lungate.imaging.image import GreyImage
from lungate.imaging.pool import Decoders
from lungate.inference.backend import Backend, Runner
from lungate.pipeline.age import check_age
from lungate.pipeline.evidence import UNOBSERVED, Evidence, Observer, observe
from lungate.pipeline.overlays import draw
from lungate.pipeline.scoring import score
from lungate.releases.manifest import Release
from lungate.releases.repository import Repository
from lungate.results.film import PictureKind, Request, Result
from lungate.results.notices import DOUBTS
from lungate.results.reasons import Reason, Refusal


@dataclass(frozen=True)
class Pipeline:
    """One release with its models loaded. A film that starts on it ends on it."""

    release: Release
    runner: Runner

    @classmethod
    def open(cls, backend: Backend, repository: Repository, release: Release) -> Self:
        return cls(release, backend.open(repository.graphs(release.models.files)))

    @property
    def image_sizes(self) -> tuple[tuple[int, int], ...]:
        """The `sizes` that a film must be decoded with."""
        return self.release.models.image_sizes

    def examine(self, image: GreyImage, request: Request, observer: Observer = UNOBSERVED) -> Result:
        try:
            evidence = observe(self.runner, self.release.models, image, observer)
        except Refusal as refusal:
            named = Refusal(refusal.reason, refusal.words, image.tags.instance_uid, image.tags.study_uid)
            return Result.refused(named, self.release.name, request.id)
        with observer.stage("answer"):
            return self.answer(image, evidence, request)

    def answer(self, image: GreyImage, evidence: Evidence, request: Request) -> Result:
        scores, model_notices = score(self.release, evidence)
        age, age_notices = check_age(request.age, image.tags, self.release.doubts.ages)
        notices = (*model_notices, *age_notices, *image.notices, *evidence.lungs.pose.notices())
        if doubts := tuple(notice.text for notice in notices if notice.code in DOUBTS):
            scores = scores.in_doubt(doubts)
        return Result(
            release=self.release.name,
            scores=scores,
            id=request.id,
            instance_uid=image.tags.instance_uid,
            study_uid=image.tags.study_uid,
            age_years=age,
            notices=notices,
            pictures={kind: draw(kind, self.release, image, evidence) for kind in request.pictures},
        )


def screen(
    request: Request,
    decoders: Decoders,
    choose: Callable[[str], Pipeline],
    sizes: Sequence[tuple[int, int]],
    observer: Observer = UNOBSERVED,
) -> tuple[Result, GreyImage | None]:
    """Decode a film, and answer with the pipeline that `choose` gives for its study UID.

    `sizes` are the `image_sizes` of every pipeline that may get the film.
    """
    try:
        if request.age is not None and not 0 <= request.age <= 150:
            raise Refusal(Reason.BAD_REQUEST, "the age must be from 0 to 150 years")
        with observer.stage("decode"):
            image = decoders.decode(request.image, sizes=sizes, preview=PictureKind.OVERLAY in request.pictures)
    except Refusal as refusal:
        return Result.refused(refusal, choose(refusal.study_uid).release.name, request.id), None
    return choose(image.tags.study_uid).examine(image, request, observer), image
