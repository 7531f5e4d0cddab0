"""Results that are put together by hand, so that a test needs no particular release."""

from dataclasses import replace

import numpy as np

from lungate.results.extent import FULL_LUNG, LEVELS, OPACITY, Extent, grade_of
from lungate.results.film import PictureKind, Result
from lungate.results.scores import Decision, Finding, FindingDecision, Scores
from tests.kit import forms


def with_opacity(right=0.0, left=0.0, *, doubts=(), release="made-up", **fields):
    """The opacity fills each lung from its base."""
    right, left, zones = float(right), float(left), {}
    for side, extent in (("right", right), ("left", left)):
        for place, level in enumerate(reversed(LEVELS)):
            zones[f"{side}_{level}"] = round(min(1.0, max(0.0, len(LEVELS) * extent / FULL_LUNG - place)), 2)
    total = round(right + left, 1)
    scores = Scores(
        decision=Decision.SUSPECTED if total else Decision.NOT_SUSPECTED,
        target="covid",
        threshold=0.1,
        prevalence=0.1,
        probabilities={"covid": 0.25, "normal": 0.75} if total else {"covid": 0.01, "normal": 0.99},
        findings={
            OPACITY: Finding(0.9, 0.3, FindingDecision.PRESENT) if total else Finding(0.05, 0.3, FindingDecision.ABSENT)
        },
        extent=Extent(right, left, total, grade_of(total), zones),
        opacity_leads=True,
        limits=("For adults only.",),
    )
    return Result(release, scores.in_doubt(doubts) if doubts else scores, **fields)


def drawn(result, shape=(512, 512)):
    """With pictures, whose opacity is a rectangle in the lower left of the film."""
    mask = np.zeros(shape, np.uint8)
    mask[shape[0] // 2 : 3 * shape[0] // 4, shape[1] // 8 : 3 * shape[1] // 8] = 255
    return replace(result, pictures=dict.fromkeys([PictureKind.OVERLAY, PictureKind.OPACITY_MASK], forms.png(mask)))
