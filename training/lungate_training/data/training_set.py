"""All that a model may learn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from lungate_training.data.films import Film
from lungate_training.data.inputs import Segmenter


@dataclass(frozen=True)
class TrainingSet:
    """It holds the training split only."""

    films: Sequence[Film]
    classes: tuple[str, ...]
    segmenter: Segmenter
    not_frontal: Sequence[Film] = ()  # for a gate to refuse

    def keep(self, wanted: Callable[[Film], bool]) -> Self:
        return replace(self, films=[film for film in self.films if wanted(film)])
