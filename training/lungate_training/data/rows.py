"""A CSV manifest or a tree of class folders, as rows."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from lungate.errors import LungateError
from lungate.imaging.sources import films_in
from lungate.pipeline.lungs import MASK_STYLES

SPLITS = ("train", "validation", "test")

_COLUMNS = {
    "path": ("path", "file", "filename", "file_name", "filepath", "file_path", "image"),
    "label": ("label", "class"),
    "patient": ("patient", "patient_id", "patientid"),
    "source": ("source", "site", "hospital"),
    "view": ("view", "view_position"),
    "sex": ("sex", "gender"),
} | {name: (name,) for name in ("age", "age_group", "mask", "mask_style", "split")}
_UNKNOWN = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}


class DataError(LungateError):
    """Every bad row of a data set, at once."""

    def __init__(self, origin: Path, problems: list[str]) -> None:
        shown = "\n".join(f"  {problem}" for problem in problems)
        super().__init__(f"{origin} has {len(problems)} problem{'s' * (len(problems) != 1)}:\n{shown}")


@dataclass(frozen=True)
class Row:
    where: str  # how a message points at it
    path: Path
    label: str
    patient: str = ""
    source: str = "local"
    view: str = ""
    sex: str = ""
    age: float | None = None
    child: bool = False
    mask: Path | None = None
    mask_style: str = MASK_STYLES[0]
    split: str = ""


def read_rows(origin: Path) -> tuple[list[Row], list[str]]:
    """The good rows, and what is wrong with the others."""
    if origin.is_dir():
        return _read_folders(origin), []
    rows: dict[Path, Row] = {}
    problems = []
    for line, cells in _records(origin):
        try:
            row = _row(f"line {line}", cells, origin.parent)
            if first := rows.get(real := row.path.resolve()):
                raise ValueError(f"this file is already on {first.where}")
            rows[real] = row
        except ValueError as error:
            problems.append(f"line {line}: {error}")
    return list(rows.values()), problems


def _read_folders(root: Path) -> list[Row]:
    """CLASS/film or CLASS/PATIENT/film."""
    rows = []
    for path in films_in(root):
        label, *below = path.relative_to(root).parts
        if below:
            rows.append(Row(str(path.relative_to(root)), path, _label(label), patient=below[0] if below[1:] else ""))
    return rows


def _records(manifest: Path) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        text = manifest.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(manifest, ["it is not UTF-8 text: save it as 'CSV UTF-8'"]) from error
    # The header is the first line that names both columns; what separates them there is the delimiter.
    for skipped, line in enumerate(lines := text.split("\n")):
        for delimiter in ",;\t|":
            header = [_column(cell) for cell in next(csv.reader([line], delimiter=delimiter), [])]
            if "path" in header and "label" in header:
                if twice := sorted({name for name in header if name and header.count(name) > 1}):
                    raise DataError(manifest, [f"line {skipped + 1}: two columns give the {twice[0]}"])
                body = io.StringIO("\n".join(lines[skipped + 1 :]))
                reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
                for cells in reader:
                    cells = [cell.strip() for cell in cells]
                    if any(cells) and [_column(cell) for cell in cells] != header:
                        record = dict(zip(header, cells, strict=False)) | {"extra": "".join(cells[len(header) :])}
                        yield skipped + 1 + reader.line_num, record
                return
    raise DataError(manifest, ["no line names the columns 'path' and 'label'"])


def _column(cell: str) -> str:
    name = _word(cell.strip().strip('"'))
    return next((column for column, names in _COLUMNS.items() if name in names), "")


def _word(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", normalize("NFKC", text).strip().rstrip(".").casefold())


def _label(text: str) -> str:
    return "covid" if _word(text) in ("covid_19", "covid19") else _word(text)


def _patient(text: str) -> str:
    """A numeric id without a spreadsheet's formatting, which would otherwise move the patient to another split."""
    number = re.fullmatch(r"(\d+|\d{1,3}(?:[,.\s]\d{3})+?)(?:[.,]00?)?", text)
    return re.sub(r"\D", "", number[1]) if number else text


def _row(where: str, cells: dict[str, str], folder: Path) -> Row:
    def cell(name: str) -> str:
        return "" if cells.get(name, "").casefold() in _UNKNOWN else cells[name]

    def file(name: str) -> Path:
        typed = cell(name).replace("\\", "/")  # and macOS spells accents in another way
        spellings = (folder / text for text in (typed, normalize("NFC", typed), normalize("NFD", typed)))
        if not (path := next(filter(Path.is_file, spellings), None)):
            raise ValueError(f"the {name} {cell(name)!r} is no file (looked from {folder.resolve()})")
        return path

    def choice(name: str, allowed: tuple[str, ...]) -> str:
        word = {"val": "validation", "valid": "validation"}.get(_word(cell(name)), _word(cell(name)))
        if word and word not in allowed:
            raise ValueError(f"the {name} {cell(name)!r} is none of {', '.join(allowed)}")
        return word

    if cells["extra"]:
        raise ValueError("there are more cells than columns: quote any cell that holds the delimiter")
    for name in ("path", "label"):
        if not cell(name):
            raise ValueError(f"the {name} is missing")
    if re.fullmatch(r"\d[.,]\d+E\+\d+", cell("patient"), re.IGNORECASE):
        raise ValueError("a spreadsheet has rounded the patient's id: format that column as text")
    age = re.fullmatch(r"(\d{1,3}(?:[.,]\d+)?(?:E[+-]0[0-2])?)\s*(?:y|years?)?", cell("age"), re.IGNORECASE)
    if cell("age") and not age:
        raise ValueError(f"the age {cell('age')!r} is no number of years")
    return Row(
        where=where,
        path=file("path"),
        label=_label(cell("label")),
        patient=_patient(cell("patient")),
        source=_word(cell("source")) or "local",
        view=" ".join(cell("view").upper().split()),
        sex={"m": "M", "male": "M", "f": "F", "female": "F"}.get(_word(cell("sex")), ""),
        age=float(age[1].replace(",", ".")) if age else None,
        child=_word(cell("age_group")) == "child",
        mask=file("mask") if cell("mask") else None,
        mask_style=choice("mask_style", MASK_STYLES) or MASK_STYLES[0],
        split=choice("split", SPLITS),
    )
