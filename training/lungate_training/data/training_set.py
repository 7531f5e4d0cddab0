"""All that a model may learn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from lungate_training.data.duplicates import FindCopies, near_duplicates
from lungate_training.data.films import Film
from lungate_training.data.inputs import Segmenter
from lungate_training.data.left_out import LeftOut, log_left_out


@dataclass(frozen=True)
class TrainingSet:
    """It holds the training split only, except in the copy that a validation curve is measured on."""

    films: Sequence[Film]
    classes: tuple[str, ...]
    segmenter: Segmenter
    not_frontal: Sequence[Film] = ()  # for a gate to refuse
    left_out: Sequence[LeftOut] = ()
    has_teachers: bool = False  # then a film with no label teaches too
    fine_tunes: bool = False  # a model that is already trained

    def keep(self, wanted: Callable[[Film], bool], *, otherwise: str) -> Self:
        """The wanted films. The others are noted as left out, with this reason."""
        dropped = [LeftOut(film, otherwise) for film in self.films if not wanted(film)]
        return replace(self, films=list(filter(wanted, self.films)), left_out=[*self.left_out, *dropped])


def training_split(
    films: Sequence[Film], find_copies: FindCopies = near_duplicates
) -> tuple[list[Film], list[LeftOut]]:
    """The training split less copies of held-out films, and the films that no model may learn from."""
    left_out = [LeftOut(film, str(film.refusal)) for film in films if film.refusal]
    train = [film for film in films if film.split == "train" and not film.refusal]
    held_out = [film for film in films if film.split != "train"]
    originals = {copy.where: original for copy, original in find_copies(train, held_out)}
    for film in train:
        if original := originals.get(film.where):
            left_out.append(LeftOut(film, "a held-out film is a near-duplicate", f"of {original.where}"))
    return [film for film in train if film.where not in originals], left_out


def training_films(films: Sequence[Film], find_copies: FindCopies = near_duplicates) -> list[Film]:
    """The same films, where there is no run to keep the list of those left out."""
    kept, left_out = training_split(films, find_copies)
    log_left_out(left_out)
    return kept
