"""Giving films the labels of the rows that name them, their study, or their patient and a day."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lungate.plurals import counted
from lungate.results.reasons import Reason
from lungate.tables.ages import age_on
from lungate.tables.labels import NEGATIVE, USUAL_CLASSES
from lungate.tables.problems import DataError
from lungate_training.data.account import Account
from lungate_training.data.row import ADULT_AGE, LOCAL, Row, patient_key

INCIDENTAL = "that came with a study and got no score, such as a lateral view or a report"
_NO_CHEST_FILM = (Reason.NOT_AN_IMAGE, Reason.OTHER_MODALITY, Reason.OTHER_BODY_PART)


@dataclass(frozen=True, eq=False)
class _Key:
    """A way for a row to name films."""

    words: str
    of: Callable[[Row], str]  # empty for a row or a film that has none
    names_one_film: bool = False


_ACCESSION = _Key("accession number", lambda row: row.names.accession and patient_key(row.names.accession))
_FILE_NAME = _Key("file name", lambda row: row.names.file.rpartition("/")[2], names_one_film=True)
_PATIENT = _Key("patient and date", lambda row: patient_key(row.patient) if row.patient and row.date else "")
_KEYS = (  # the most exact first
    _Key("instance UID", lambda row: row.names.instance_uid, names_one_film=True),
    _Key("path", lambda row: row.names.file, names_one_film=True),
    _Key("study UID", lambda row: row.names.study_uid),
    _ACCESSION,
    _FILE_NAME,
    _PATIENT,
)


def join(origin: Path, rows: Sequence[Row], films: Sequence[Row], days: int, account: Account) -> list[tuple[int, Row]]:
    """Each film that some row speaks of, with its labels, after its place in `films`. `origin` holds the rows."""
    matcher = _Matcher(rows, films, days)
    claims: dict[int, list[tuple[_Key, Row]]] = defaultdict(list)
    matched, problems = Counter[str](), list[str]()
    for row in rows:
        try:
            key, places = matcher.match(row)
        except ValueError as error:
            problems.append(f"{row.where}: {error}")
            continue
        if key is None:
            account.leave_out("row", "with no film", row.where)
            continue
        matched[f"{key.words}, within {counted(days, 'day')}" if key is _PATIENT else key.words] += 1
        for place in places:
            claims[place].append((key, row))
    joined, instances, films_of_row = [], set(), Counter[str]()
    for place, film in enumerate(films):
        if place not in claims:
            account.leave_out("film", "with no label", "")
        elif film.names.instance_uid in instances:
            account.leave_out("film", "with the instance UID of another", "")
        else:
            key, row = _deciding(film, claims[place], problems)
            films_of_row[row.where] += 1
            joined.append((place, _labelled(film, row, key, films_of_row[row.where])))
            if film.names.instance_uid:
                instances.add(film.names.instance_uid)
    if problems or not joined:
        raise DataError(origin, list(dict.fromkeys(problems)) or [_why_nothing_matched(rows, films)])
    account.sentences += [f"Matched {counted(count, 'row')} by {words}." for words, count in matched.items()]
    return joined


def is_incidental(film: Row, reason: str, scored_studies: Collection[str]) -> bool:
    """Whether a film with no score only came along with its study, as a lateral view does. That is no miss."""
    return bool(film.study) and (film.study in scored_studies or reason in _NO_CHEST_FILM)


class _Matcher:
    def __init__(self, rows: Sequence[Row], films: Sequence[Row], days: int) -> None:
        self._films, self._days = films, days
        self._patients = {patient_key(film.patient) for film in films if film.patient}
        self._file_names = Counter(map(_FILE_NAME.of, rows))
        self._places: dict[_Key, dict[str, list[int]]] = {}
        for key in _KEYS:
            # A key that matches nothing is passed over, since a laboratory has accession numbers of its own.
            wanted, places = set(map(key.of, rows)) - {""}, defaultdict(list)
            for place, film in enumerate(films if wanted else ()):
                if (value := key.of(film)) in wanted:
                    places[value].append(place)
            if places:
                self._places[key] = places

    def match(self, row: Row) -> tuple[_Key | None, list[int]]:
        """By the most exact key that the row has."""
        key = next((key for key in self._places if key.of(row)), None)
        places = self._places[key].get(key.of(row), []) if key else []
        if key is _PATIENT:
            places = [place for place in places if _days_apart(row, self._films[place]) <= self._days]
        elif key is _ACCESSION and places:
            places = self._of_one_patient(row, places)
        elif key is _FILE_NAME and places and max(len(places), self._file_names[key.of(row)]) > 1:
            raise ValueError("several files have this name, and the two tables give other folders: add --root OLD=NEW")
        return key if places else None, places

    def _of_one_patient(self, row: Row, places: list[int]) -> list[int]:
        """Unlike a UID, an accession number is unique only inside the system that gave it."""
        owners = {place: patient_key(self._films[place].patient) for place in places if self._films[place].patient}
        if owners and row.patient and patient_key(row.patient) in self._patients:
            if own := [place for place, owner in owners.items() if owner == patient_key(row.patient)]:
                return own
            raise ValueError(
                "the accession number is that of another patient's study. "
                "If these numbers are a laboratory's own, leave them unread with --column accession="
            )
        if len(set(owners.values())) > 1:
            raise ValueError("several patients have this accession number: name the patient or the study UID too")
        return places


def _deciding(film: Row, claims: list[tuple[_Key, Row]], problems: list[str]) -> tuple[_Key, Row]:
    """Rows that name the film or its study must agree. Of its patient's tests, any positive one decides."""
    if len(claims) == 1:
        return claims[0]
    named = [(key, row) for key, row in claims if key is not _PATIENT]
    if not named:
        tests = [row for _, row in claims]
        tests.sort(key=lambda row: (not row.label, row.label in (NEGATIVE, *USUAL_CLASSES), _days_apart(row, film)))
        names = {name for row in tests for name in row.findings}
        findings = {name: any(row.findings.get(name) for row in tests) for name in sorted(names)}
        return _PATIENT, replace(tests[0], findings=findings)
    key, first = named[0]
    for _, row in named[1:]:
        findings_differ = any(first.findings.get(name, shown) != shown for name, shown in row.findings.items())
        if findings_differ or (row.label and first.label and row.label != first.label):
            problems.append(f"{row.where}: it disagrees with {first.where} about one study")
        first = replace(first, label=first.label or row.label, findings=first.findings | row.findings)
    return key, first


def _days_apart(row: Row, film: Row) -> int:
    assert row.date and film.date
    return abs((row.date - film.date).days)


def _labelled(film: Row, row: Row, key: _Key, number: int) -> Row:
    """The row speaks for the patient, and the film for how and when it was taken."""
    age = row.age
    if age is None and row.born:
        age = age_on(film.date, row.born)
    if age is None:
        age = film.age
    return replace(
        row,
        where=row.where if number == 1 else f"{row.where}, film {number}",
        patient=row.patient or film.patient,
        source=film.source if row.source == LOCAL else row.source,
        view=film.view or row.view,
        sex=row.sex or film.sex,
        age=age,
        child=row.child or film.child or (age is not None and age < ADULT_AGE),
        split=row.split or film.split,
        names=film.names,
        date=film.date or row.date,
        columns=film.columns | {name: cell for name, cell in row.columns.items() if cell},
        study="" if key.names_one_film else film.names.study_uid or film.names.accession or row.where,
    )


def _why_nothing_matched(rows: Sequence[Row], films: Sequence[Row]) -> str:
    if not rows:
        return "no row holds a result"
    ours, theirs = ([key.words for key in _KEYS if any(map(key.of, side))] for side in (rows, films))
    words = f"no row matches a film. The rows give {_listed(ours)}, and the films give {_listed(theirs)}"
    if set(ours).isdisjoint(theirs):
        return f"{words}. `lungate screen --out` writes patient ids and accession numbers only with --identifiers"
    return f"{words}. Check that both write them alike"


def _listed(keys: Sequence[str]) -> str:
    return "; ".join(f"the {words}" for words in keys) or "no identifier"
