"""A CSV manifest or a tree of class folders, as rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from unicodedata import normalize

from lungate.errors import LungateError
from lungate.imaging.sources import films_in
from lungate.pipeline.lungs import MASK_STYLES
from lungate.results.extent import OPACITY
from lungate.tables import UNKNOWN, Table, TableError, is_rounded_id, plain_id, read_table, truth, word
from lungate_training.data.opacity import OPACITY_COLUMNS, OpacityLabels, parse_labels

SPLITS = ("train", "validation", "test")

_COLUMNS = {
    "path": ("path", "file", "filename", "file_name", "filepath", "file_path", "image"),
    "label": ("label", "class"),
    "patient": ("patient", "patient_id", "patientid"),
    "source": ("source", "site", "hospital"),
    "view": ("view", "view_position"),
    "sex": ("sex", "gender"),
} | {name: (name,) for name in ("age", "age_group", "mask", "mask_style", "split", *OPACITY_COLUMNS)}
# What a terminal would obey, and not show: control characters but for white space, and changes of direction.
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class DataError(LungateError):
    """Every bad row of a data set, at once."""

    def __init__(self, origin: Path, problems: list[str]) -> None:
        shown = "\n".join(f"  {printable(problem)}" for problem in problems)
        noun = "problem" if len(problems) == 1 else "problems"
        super().__init__(f"{origin} has {len(problems)} {noun}:\n{shown}")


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
    findings: dict[str, bool] = field(default_factory=dict, hash=False)  # those that are known
    opacity: OpacityLabels = field(default_factory=OpacityLabels)


def printable(text: str) -> str:
    """Text from a data set, made safe for a terminal."""
    return _CONTROLS.sub("?", text)


def read_rows(origin: Path, findings: Sequence[str] = ()) -> tuple[list[Row], list[str]]:
    """The good rows, and what is wrong with the others."""
    if origin.is_dir():
        return _read_folders(origin)
    table = _read_table(origin, needs_label=not findings)
    columns, finding_columns = _find_columns(origin, table.header, findings)
    rows: dict[Path, Row] = {}
    problems = []
    for line, cells in table.lines.items():
        try:
            if any(cells[len(table.header) :]):
                raise ValueError("there are more cells than columns: quote any cell that holds the delimiter")
            named = {name: cells[at] for name, at in columns.items()}
            row = _row(f"line {line}", named, origin.parent, needs_label=not finding_columns)
            row = replace(row, findings=_findings({name: cells[at] for name, at in finding_columns.items()}))
            if row.findings.get(OPACITY) is False and row.opacity.shows_opacity:
                raise ValueError(f"{OPACITY} is 0, but the film has boxes or an extent above 0")
            if first := rows.get(real := row.path.resolve()):
                raise ValueError(f"this file is already on {first.where}")
            rows[real] = row
        except ValueError as error:
            problems.append(f"line {line}: {error}")
    return list(rows.values()), problems


def findings_in(origin: Path) -> tuple[str, ...]:
    """The manifest's columns that say yes or no, and that are none of its usual ones."""
    if origin.is_dir():
        return ()
    table, names = _read_table(origin, needs_label=False), []
    for at, title in enumerate(table.header):
        known = [cells[at] for cells in table.lines.values() if cells[at].casefold() not in UNKNOWN]
        # A few slips of the hand must not make a finding vanish. They are reported later, as bad rows.
        slips = sum(truth(cell) is None for cell in known)
        if title and not _column(title) and known and slips <= len(known) // 100:
            names.append(printable(class_name(title)))
    return tuple(names)


def _read_folders(root: Path) -> tuple[list[Row], list[str]]:
    """CLASS/film or CLASS/PATIENT/film."""
    rows, problems = [], []
    for path in films_in(root):
        where = str(path.relative_to(root))
        label, *below = path.relative_to(root).parts
        if _CONTROLS.search(where):
            problems.append(f"{where}: the name holds a control character")
        elif below:
            rows.append(Row(where, path, class_name(label), patient=below[0] if len(below) > 1 else ""))
    return rows, problems


def _read_table(manifest: Path, *, needs_label: bool) -> Table:
    required = {"path", "label"} if needs_label else {"path"}
    try:
        table = read_table(manifest, _column, required.issubset)
    except TableError as error:
        raise DataError(manifest, [str(error)]) from error
    if table is None:
        wanted = "'path' and 'label'" if needs_label else "'path' and either 'label' or a finding"
        raise DataError(manifest, [f"no line names the columns {wanted}"])
    return table


def _find_columns(
    manifest: Path, header: Sequence[str], findings: Sequence[str]
) -> tuple[dict[str, int], dict[str, int]]:
    """Where the usual columns are, and where the findings are."""

    def place(name: str, spellings: list[str], spelling: str) -> dict[str, int]:
        if spellings.count(spelling) > 1:
            raise DataError(manifest, [f"two columns give the {name}"])
        return {name: spellings.index(spelling)} if spelling in spellings else {}

    columns, finding_columns = dict[str, int](), dict[str, int]()
    for name in _COLUMNS:
        columns |= place(name, list(map(_column, header)), name)
    for name in findings:
        finding_columns |= place(name, list(map(_unspaced, header)), _unspaced(name))
    if "label" not in columns and not finding_columns:
        raise DataError(manifest, [f"no column is called 'label' or {' or '.join(map(repr, findings))}"])
    return columns, finding_columns


def _unspaced(title: str) -> str:
    return printable(class_name(title)).replace("_", "")


def _findings(cells: dict[str, str]) -> dict[str, bool]:
    known = {}
    for name, cell in cells.items():
        if (present := truth(cell)) is not None:
            known[name] = present
        elif cell.casefold() not in UNKNOWN:
            raise ValueError(f"{name} is {cell!r}, and must be 1 or 0, yes or no, true or false, or blank")
    return known


def _column(cell: str) -> str:
    name = word(cell.strip().strip('"'))
    return next((column for column, names in _COLUMNS.items() if name in names), "")


def class_name(text: str) -> str:
    """A label as Lungate spells it."""
    return "covid" if word(text) in ("covid_19", "covid19") else word(text)


def _row(where: str, cells: dict[str, str], folder: Path, *, needs_label: bool) -> Row:
    def cell(name: str) -> str:
        return "" if cells.get(name, "").casefold() in UNKNOWN else cells[name]

    def file(name: str) -> Path:
        typed = cell(name).replace("\\", "/")  # and macOS spells accents in another way
        spellings = (folder / text for text in (typed, normalize("NFC", typed), normalize("NFD", typed)))
        if not (path := next(filter(Path.is_file, spellings), None)):
            raise ValueError(f"the {name} {cell(name)!r} is no file (looked from {folder.resolve()})")
        return path

    def choice(name: str, allowed: tuple[str, ...]) -> str:
        chosen = {"val": "validation", "valid": "validation"}.get(word(cell(name)), word(cell(name)))
        if chosen and chosen not in allowed:
            raise ValueError(f"the {name} {cell(name)!r} is none of {', '.join(allowed)}")
        return chosen

    for name, text in cells.items():
        if _CONTROLS.search(text):
            raise ValueError(f"the {name} holds a control character")
    if not cell("path"):
        raise ValueError("the path is missing")
    if needs_label and not cell("label"):
        raise ValueError("the label is missing")
    if is_rounded_id(cell("patient")):
        raise ValueError("a spreadsheet has rounded the patient's id: format that column as text")
    age = re.fullmatch(r"(\d{1,3}(?:[.,]\d+)?(?:E[+-]0[0-2])?)\s*(?:y|years?)?", cell("age"), re.IGNORECASE)
    if cell("age") and not age:
        raise ValueError(f"the age {cell('age')!r} is no number of years")
    return Row(
        where=where,
        path=file("path"),
        label=class_name(cell("label")),
        patient=plain_id(cell("patient")),  # or a spreadsheet could move the patient to another split
        source=word(cell("source")) or "local",
        view=" ".join(cell("view").upper().split()),
        sex={"m": "M", "male": "M", "f": "F", "female": "F"}.get(word(cell("sex")), ""),
        age=float(age[1].replace(",", ".")) if age else None,
        child=word(cell("age_group")) == "child",
        mask=file("mask") if cell("mask") else None,
        mask_style=choice("mask_style", MASK_STYLES) or MASK_STYLES[0],
        split=choice("split", SPLITS),
        opacity=parse_labels({name: cell(name) for name in OPACITY_COLUMNS}),
    )
