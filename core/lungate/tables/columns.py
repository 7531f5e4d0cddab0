"""Which title stands for which column."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from unicodedata import normalize

from lungate.tables.options import TableOptions
from lungate.tables.sheets import TableError

_COVID_TITLES = (
    "covid, covid 19, sars cov 2, pcr, rt pcr, pcr result, rt pcr result, covid result, covid 19 result, covid pcr, "
    "covid 19 pcr, covid status, covid 19 status, covid positive, sars cov 2 pcr, sars cov 2 result, sars cov 2 rna"
)
# The usual titles of each column, after its own name. If a file has several, the earliest here is read.
_TITLES = {
    "path": "file, file name, file path, image, image path, image file, image name, image index, "
    "dicom path, dicom file",
    "instance_uid": "sop instance uid, sop uid",
    "study_uid": "study instance uid",
    "accession": "accession number, accession no, accession num, accession nbr, accession id, acc no, acc num, acc",
    "label": f"class, {_COVID_TITLES}, result, test result, lab result, ground truth, diagnosis",
    "patient": "patient id, mrn, patient mrn, medical record number, hospital number, nhs number, patient number, "
    "patient no, pat id, pid, subject id, subject",
    "source": "site, hospital, facility, facility name, hospital name, site name, institution, institution name, "
    "centre, center",
    "view": "view position, projection",
    "sex": "gender, patient sex, patients sex, patient gender",
    "age": "age years, age yrs, age y, age in years, patient age, patients age, patient age years, pt age, "
    "age at exam, age at study",
    "age_months": "age in months, age mo, patient age months",
    "age_days": "age in days, patient age days",
    "age_group": "",
    "birth_date": "date of birth, dob, born, patient birth date, patients birth date, patient dob, birth year, "
    "year of birth",
    "date": "sample date, test date, collection date, study date, exam date, acquisition date, film date, "
    "specimen date, swab date, pcr date, date collected, collected, collection date time, exam date time",
    "split": "",
    "mask": "",
    "mask_style": "",
}
USUAL = tuple(_TITLES)
_OTHER_NAMES = {"patient_id": "patient"}  # for --column
_FURTHER_TITLES = {  # of the columns that only some callers look for
    "lung_opacity": "opacity",
    "score": "probability, prob, ai score, model score, risk score, covid score, covid probability, "
    "predicted probability, y score, y prob",
    "threshold": "cutoff, operating point",
}


@lru_cache(4096)
def key(title: str) -> str:
    """A title without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", normalize("NFKC", title).casefold())


def _keys(name: str, titles: str) -> list[str]:
    return [key(title) for title in (name, *titles.split(", ")) if title]


_KEYS = {name: _keys(name, titles) for name, titles in _TITLES.items()}
_COVID_KEYS = frozenset(map(key, _COVID_TITLES.split(", ")))


def is_about_covid(title: str) -> bool:
    """Whether a label's title says what `positive` is positive for."""
    return key(title) in _COVID_KEYS


def column_name(text: str) -> str:
    """The NAME of --column NAME=TITLE, as Lungate spells it."""
    name = re.sub(r"[\s_-]+", "_", text.strip().casefold())
    return _OTHER_NAMES.get(name, name)


def candidates(header: Sequence[str], options: TableOptions, further: Collection[str]) -> dict[str, list[int]]:
    """Where each column may be. --column comes first, then the `further` names, and then the usual ones."""
    keys = [key(title) for title in header]
    found: dict[str, list[int]] = {}
    spelling = {key(name): name for name in further}
    for name, title in options.columns:
        if not title or key(title) in keys:
            found[spelling.get(key(name), name)] = [at for at, own in enumerate(keys) if title and own == key(title)]
    wanted = {name: _keys(name, _FURTHER_TITLES.get(name, "")) for name in further}
    for name, titles in [*wanted.items(), *_KEYS.items()]:
        taken = {at for places in found.values() for at in places}
        ranks = {at: _rank(name, titles, own) for at, own in enumerate(keys) if own in titles and at not in taken}
        if ranks and name not in found:
            found[name] = [at for at, rank in ranks.items() if rank == min(ranks.values())]
    return {name: places for name, places in found.items() if places}


def choose(header: Sequence[str], found: dict[str, list[int]]) -> dict[str, int]:
    for name, places in found.items():
        if len(places) > 1:
            first, second = (header[at] for at in places[:2])
            fix = "rename one" if key(first) == key(second) else f"choose with --column '{name}={first}'"
            raise TableError(f"two columns give the {name}, {first!r} and {second!r}: {fix}")
    return {name: places[0] for name, places in found.items()}


def _rank(name: str, titles: list[str], title: str) -> int:
    """Too much hangs on the label to prefer `Result` to `Diagnosis`, or one test to another. Those tie."""
    rank = titles.index(title)
    if name == "label" and title not in ("label", "class"):
        return len(titles) if title in _COVID_KEYS else len(titles) + 1
    return rank
