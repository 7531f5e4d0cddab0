"""The one way to a result. Every interface decodes with `decode_options`, and calls `examine`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from lungate.imaging.image import GreyImage
from lungate.inference.backend import Backend, Runner
from lungate.limits import check_bytes
from lungate.pipeline.age import check_age
from lungate.pipeline.attributes import Attribute, shows
from lungate.pipeline.lungs import Lungs
from lungate.pipeline.networks import Networks, Tensor
from lungate.pipeline.observer import UNOBSERVED, Observer
from lungate.pipeline.overlays import draw
from lungate.pipeline.scoring import check_roles, score
from lungate.releases.manifest import Release
from lungate.releases.model import Role
from lungate.releases.repository import Repository
from lungate.results.film import PictureKind, Request, Result
from lungate.results.notices import Notice, NoticeCode
from lungate.results.reasons import Reason, Refusal


@dataclass(frozen=True)
class Pipeline:
    """One release with its models loaded. A film that starts on it ends on it."""

    release: Release
    runner: Runner

    @classmethod
    def open(cls, backend: Backend, repository: Repository, release: Release) -> Self:
        check_roles(release)
        return cls(release, backend.open(repository.graphs(release.models)))

    @cached_property
    def networks(self) -> Networks:
        return Networks(self.release.models, self.runner, self.release.gate_threshold)

    @cached_property
    def image_sizes(self) -> tuple[tuple[int, int], ...]:
        """The `sizes` that a film must be decoded with."""
        return self.networks.image_sizes

    def examine(self, image: GreyImage, request: Request, observer: Observer = UNOBSERVED) -> Result:
        try:
            lungs, tensors = self.networks.run(image, observer, _unwanted_roles(request))
        except Refusal as refusal:
            result = Result.refused(refusal, self.release.name)
        else:
            with observer.stage("answer"):
                result = replace(self.answer(lungs, tensors, request), acquisition=image.tags.acquisition)
        return replace(result, id=request.id, instance_uid=image.tags.instance_uid, study_uid=image.tags.study_uid)

    def answer(self, lungs: Lungs, tensors: Sequence[Tensor], request: Request) -> Result:
        image, child = lungs.image, shows(lungs.attributes, Attribute.YOUNG_CHILD)
        age, age_notices = check_age(request.age, image.tags, self.release.ages, looks_like_a_child=child)
        result = score(self.release, tensors, [*age_notices, *image.notices, *lungs.notices()])
        assert result.scores
        pictures = draw(request.pictures, self.release, lungs, tensors, result.scores)
        return replace(result, age_years=age, pictures=pictures)


def _unwanted_roles(request: Request) -> list[Role]:
    """The maps that only a picture reads, unless that picture is asked for."""
    unwanted = []
    if PictureKind.ACTIVATION not in request.pictures and PictureKind.OVERLAY not in request.pictures:
        unwanted.append(Role.ACTIVATION_MAP)
    if PictureKind.RESIDUAL not in request.pictures:
        unwanted.append(Role.RESIDUAL_MAP)
    return unwanted


def needs_detail(notices: Iterable[Notice]) -> bool:
    """Whether the film was a small part of its picture. It is then decoded once more, with `DETAIL` among the sizes."""
    return any(notice.code == NoticeCode.SURROUND_REMOVED for notice in notices)


def decode_options(request: Request, sizes: Sequence[tuple[int, int]]) -> dict[str, Any]:
    """`sizes` are the `image_sizes` of every pipeline that may get the film. Raises `Refusal` for a bad request."""
    if request.age is not None and not 0 <= request.age <= 150:
        raise Refusal(Reason.BAD_REQUEST, "the age must be from 0 to 150 years")
    check_bytes(len(request.image))
    return {
        "sizes": sizes,
        "preview": PictureKind.OVERLAY in request.pictures or PictureKind.PREVIEW in request.pictures,
    }
