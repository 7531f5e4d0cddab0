"""From the results of a study's films to one answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from lungate.pipeline.comparison import compare
from lungate.releases.manifest import Release
from lungate.results.acquisition import Acquisition
from lungate.results.choice import Choice, Omission, PassedOver
from lungate.results.film import Result
from lungate.results.reasons import Outcome, Reason, Refusal
from lungate.results.study import StudyResult
from lungate.results.study_wording import OMISSIONS

# These say the least about why a study has no result, since they come beside a frontal film as a rule.
_COMPANIONS = {Reason.NOT_FRONTAL, Reason.FOR_PROCESSING, Reason.COLOUR_CAPTURE, Reason.NOT_AN_IMAGE}


def answer_study(
    results: Sequence[Result], previous: Result | None, releases: Mapping[str, Release], live: str
) -> StudyResult:
    """`releases` are those that may have answered, by name, and `live` is the one that answers for a bad request."""
    if fault := _fault(results, previous):
        return refuse_study(fault, live)
    study = choose_film(results)
    if previous:
        return replace(study, change=compare(study.result, previous, releases.get(study.result.release)))
    return study


def choose_film(results: Sequence[Result]) -> StudyResult:
    index, choice, omissions = _choose(results)
    passed_over = tuple(
        _passed_over(place, result, omissions.get(place, Omission.NOT_SCREENED))
        for place, result in enumerate(results)
        if place != index
    )
    return StudyResult(results[index], index, choice, passed_over)


def refuse_study(fault: str, release: str) -> StudyResult:
    return StudyResult(Result.refused(Refusal(Reason.BAD_REQUEST, fault), release))


def _fault(results: Sequence[Result], previous: Result | None) -> str:
    """What is wrong with the request, if anything."""
    for result in [*results, previous]:
        if result and result.reason_code is Reason.BAD_REQUEST:
            return result.reason
    if not results:
        return "a study needs at least one film"
    if len({result.study_uid for result in results} - {""}) > 1:
        return "the films have different Study Instance UIDs: send an earlier study's film as the previous one"
    return ""


def _choose(results: Sequence[Result]) -> tuple[int, Choice, dict[int, Omission]]:
    """The index of the film to use, why, and why each other film that has a score is passed over."""
    films = {index: result.acquisition for index, result in enumerate(results) if result.scores}
    if not films:
        return _most_telling(results), Choice.NONE_SCREENED, {}
    if len(films) == 1:
        return next(iter(films)), Choice.ONLY_FILM, {}

    screened_uids = {results[index].instance_uid for index in films} - {""}
    removes = {index: _remove(film, screened_uids) for index, film in films.items()}
    originals = {index: film for index, film in films.items() if removes[index] == min(removes.values())}
    omissions = {index: Omission.DERIVED for index in films if index not in originals}
    if len(originals) == 1:
        return next(iter(originals)), Choice.ORIGINAL, omissions

    latest = _latest(originals)
    # A device that calls all its films derived gives each processed form of one exposure the same time.
    copies = [index for index, film in originals.items() if _same_exposure(film, originals[latest])]
    chosen = min(copies, key=lambda index: originals[index].number, default=latest)
    for index in originals.keys() - {chosen}:
        omissions[index] = Omission.DERIVED if index in copies else Omission.REPEATED
    return chosen, Choice.FIRST_COPY if len(copies) == len(originals) else Choice.LATEST, omissions


def _remove(film: Acquisition, screened_uids: set[str]) -> int:
    """How far a film stands from the exposure, where 0 is the nearest."""
    if screened_uids.intersection(film.source_uids):
        return 3
    if film.secondary:
        return 2
    return 1 if film.derived else 0


def _latest(films: Mapping[int, Acquisition]) -> int:
    """By time if every film has one, then by the series and instance numbers, and then by the order of sending."""
    all_timed = all(film.time for film in films.values())

    def order(index: int) -> tuple[datetime | None, tuple[int, int], int]:
        return films[index].time if all_timed else None, films[index].number, index

    return max(films, key=order)


def _same_exposure(film: Acquisition, other: Acquisition) -> bool:
    return film.derived and other.derived and film.time is not None and film.time == other.time


def _most_telling(results: Sequence[Result]) -> int:
    """An unreadable file comes first, since it may be the frontal film."""

    def order(index: int) -> tuple[bool, bool]:
        return results[index].outcome is not Outcome.ERROR, results[index].reason_code in _COMPANIONS

    return min(range(len(results)), key=order)


def _passed_over(index: int, result: Result, omission: Omission) -> PassedOver:
    reason = result.reason or OMISSIONS[omission]
    return PassedOver(index, omission, reason, result.reason_code, result.id, result.instance_uid)
