"""From the networks' outputs to a result: every head answers, and any doubt makes the decisions indeterminate."""

import pkgutil
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

from lungate.errors import ReleaseError
from lungate.pipeline import heads
from lungate.pipeline.networks import Tensor
from lungate.releases.manifest import Release
from lungate.releases.model import Role
from lungate.results.film import Result
from lungate.results.notices import DOUBTS, DOUBTS_OF_AN_ALL_CLEAR, OUT_OF_RANGE, Notice
from lungate.results.scores import Scores

# These go to the gate and the pictures, and not to a head.
_OTHER_ROLES = {Role.LUNG_MASKS, Role.GATE, Role.ATTRIBUTE_LOGITS, Role.ACTIVATION_MAP, Role.RESIDUAL_MAP}


@cache
def all_heads() -> list[Any]:
    return [import_module(module.name) for module in pkgutil.iter_modules(heads.__path__, f"{heads.__name__}.")]


def check_roles(release: Release) -> None:
    """An output that no head reads would be missing from every answer, in silence."""
    known = _OTHER_ROLES.union(*(head.ROLES for head in all_heads()))
    for model in release.models:
        if unknown := sorted(model.roles - known):
            raise ReleaseError(
                f"{model.name} has an output of the role {unknown[0]}, which is unknown: upgrade Lungate"
            )


def score(release: Release, tensors: Sequence[Tensor], notices: Sequence[Notice] = ()) -> Result:
    """`notices` are those that the file, the patient's age and the gate have raised."""
    fields: dict[str, Any] = {"limits": release.limits}
    raised: list[Notice] = []
    for head in all_heads():
        answer: heads.Answer = head.answer(release, tensors)
        fields |= answer.fields
        raised += answer.notices
    raised += notices
    extras = {name: fields.pop(name) for name in list(fields) if name not in Scores.__dataclass_fields__}
    scores = Scores(**fields, out_of_range=any(notice.code in OUT_OF_RANGE for notice in raised))
    doubting = DOUBTS | DOUBTS_OF_AN_ALL_CLEAR if scores.clears_anything else DOUBTS
    if doubts := tuple(notice.text for notice in raised if notice.code in doubting):
        scores = scores.in_doubt(doubts)
    return Result(release.name, scores, notices=tuple(raised), extras=extras)
