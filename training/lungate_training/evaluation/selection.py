"""Which films may measure a release: those that it never learned from, as their pixels show and not their names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lungate.errors import LungateError
from lungate.imaging.fingerprints import matches
from lungate.plurals import counted
from lungate.releases.manifest import Release
from lungate_training.data.films import Film

Record = Sequence[bytes] | None  # the fingerprints of what one model or fit learned from, if they were recorded


@dataclass(frozen=True)
class Selection:
    films: list[Film]
    trained_on: list[Film]  # left out
    same_patient: list[Film]  # left out, as films of those patients, or of patients who are not named
    description: str = ""

    @property
    def counts(self) -> dict[str, int]:
        return {"trained_on": len(self.trained_on), "same_patient": len(self.same_patient)}

    @property
    def sentence(self) -> str:
        words = f"Left out {counted(len(self.trained_on), 'film')} as trained on"
        if self.same_patient:
            return f"{words}, and {len(self.same_patient)} more that are or may be of the same patients."
        return f"{words}."


def records(releases: Iterable[Release]) -> list[Record]:
    """Of every network and every fit."""
    found: list[Record] = []
    for release in releases:
        found += [release.fingerprints, *(model.fingerprints for model in release.models)]
    return found


def trained_on(films: Sequence[Film], learned: Iterable[Record]) -> list[Film]:
    known = list({fingerprint for record in learned for fingerprint in record or ()})
    decoded = [film for film in films if film.fingerprint]
    found = {index for index, _ in matches([film.fingerprint for film in decoded], known)}
    return [decoded[index] for index in sorted(found)]


def leave_out(
    films: Sequence[Film], learned: Iterable[Record], splits: Sequence[str] = (), description: str = ""
) -> Selection:
    """The films of `splits`, or of any, less those that were learned from and the other films of their patients."""
    seen = trained_on(films, learned)
    places, patients = {film.where for film in seen}, {film.group for film in seen}
    # Where some films name their patient and others do not, the others may be anyone's.
    distrust_nameless = bool(seen) and any(film.patient for film in films)
    selection = Selection([], [], [], description)
    for film in films:
        if splits and film.split not in splits:
            continue
        if film.where in places:
            selection.trained_on.append(film)
        elif film.group in patients or (distrust_nameless and not film.patient):
            selection.same_patient.append(film)
        else:
            selection.films.append(film)
    return selection


def select(releases: Sequence[Release], films: Sequence[Film], split: str | None) -> Selection:
    """What a command's --split means."""
    learned = records(releases)
    if split in ("train", "validation"):  # asked for by name, so the caller wants to see the fit
        chosen = [film for film in films if film.split == split]
        seen = len(trained_on(chosen, learned))
        kept = counted(seen, "film that was", "films that were")
        selection = Selection(chosen, [], [], f"the {split} split, which keeps {kept} trained on")
    elif split == "test":
        selection = leave_out(films, learned, ["test"], "the test split")
    elif split is None and None in learned:
        why = "the films that were trained on are not recorded: if none is among these, use --split all"
        selection = leave_out(films, learned, ["test"], f"the test split alone ({why})")
    else:
        selection = leave_out(films, learned, description="every film that was not trained on")
    if not selection.films:
        raise LungateError(f"no film is left to measure in {selection.description}. {selection.sentence}")
    return selection
