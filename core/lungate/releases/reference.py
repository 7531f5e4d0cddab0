"""How a usual day's films score. Anomaly percentiles and drift are measured against it."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from lungate.arrays import Array
from lungate.releases.stored import Numbers, Stored
from lungate.results.scores import Scores


class Reference(Stored):
    films: int = 0
    not_screened: float = 0
    # The 0th to 100th percentiles of each score that the release gives.
    probability: Numbers | None = None
    anomaly: Numbers | None = None
    anomaly_in_range: Numbers | None = None  # without children, say, who would make every adult look usual

    @classmethod
    def of(cls, scores: Sequence[Scores], in_age_range: Sequence[Scores], not_screened: int) -> Self:
        films = len(scores) + not_screened
        return cls(
            films=films,
            not_screened=not_screened / films,
            probability=_percentiles([each.probability for each in scores]),
            anomaly=_percentiles([each.anomaly_score for each in scores]),
            anomaly_in_range=_percentiles([each.anomaly_score for each in in_age_range or scores]),
        )

    @property
    def signals(self) -> dict[str, Array]:
        """The percentiles of each score that is watched for drift."""
        named = {"probability": self.probability, "anomaly": self.anomaly}
        return {name: percentiles for name, percentiles in named.items() if percentiles is not None}


def _percentiles(values: Sequence[float | None]) -> Array | None:
    if None in values:
        return None
    return np.percentile(np.array(values), range(101))
