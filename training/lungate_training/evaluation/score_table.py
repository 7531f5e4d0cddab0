"""A table of scores from anywhere, with its labels, which it may hold itself or take from a second table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lungate.arrays import Array
from lungate.errors import LungateError
from lungate.tables.cells import number
from lungate.tables.columns import key
from lungate.tables.labels import POSITIVE, class_name, spelt_out
from lungate.tables.options import TableOptions
from lungate.tables.problems import DataError, naming
from lungate.tables.sheets import TableError
from lungate.tables.table import Table, check_columns, read_table
from lungate_training.data.account import Account
from lungate_training.data.classes import Classes
from lungate_training.data.films import split_of
from lungate_training.data.joining import INCIDENTAL, is_incidental, join
from lungate_training.data.parsing import NAMINGS, Parser, joins_by_date
from lungate_training.data.row import Row, patient_key
from lungate_training.data.rows import check_groupings, open_labelled
from lungate_training.evaluation import score_columns
from lungate_training.evaluation.groups import groups_of
from lungate_training.evaluation.labels import check_labels, truth
from lungate_training.evaluation.score_columns import TARGET, ScoreColumns
from lungate_training.evaluation.scores import LabelledScores

_NO_SCORE = "no_score"  # the reason, where the table gives none
_BESIDE_SCORES = ("target", "decision", "indeterminate", "reason_code", "release", "prevalence")


@dataclass(frozen=True)
class ScoreTable:
    name: str  # of the release that gave the scores, or else of the file
    target: str | None
    prevalence: float | None  # that the target's probabilities assume
    films: list[Row]
    reasons: dict[str, str]  # why a film has no score, by its `where`
    by_condition: dict[str, LabelledScores]
    unlabelled: list[str]  # the conditions that have scores and no labels
    patients_in_two_splits: int | None  # None if no split is stated


@dataclass(frozen=True)
class _Cells:
    """What the table says of each of its lines. A score that is missing is not a number."""

    scores: dict[str, Array]
    thresholds: dict[str, float]
    indeterminate: Array
    reasons: list[str]  # empty for a film with a score


def read_score_table(
    origin: Path,
    labels: Path | None,
    reading: TableOptions,
    account: Account,
    *,
    threshold: float | None = None,
    split: str | None = None,
    by: Sequence[str] = (),
) -> ScoreTable:
    with naming(origin):
        table = read_table(
            origin.read_bytes(),
            reading,
            [*NAMINGS, ["score"], ["threshold"]],
            score_columns.NAMES,
            others=lambda header: [*score_columns.titles_of_scores(header), *_BESIDE_SCORES, *by],
        )
        columns = score_columns.find_scores(table)
        cells = _read_cells(origin, table, columns, threshold)
    release, prevalence = (score_columns.only_value(table, title) for title in ("release", "prevalence"))
    films = _labelled_films(origin, table, columns, labels, by, account)
    films = _without_incidental(films, cells.reasons, account)
    spellings: dict[str, str] = {}
    for index, film in films.items():
        if film.patient and film.patient != (first := spellings.setdefault(patient_key(film.patient), film.patient)):
            films[index] = replace(film, patient=first)
    in_two_splits = _patients_in_two_splits(list(films.values()))
    if split not in (None, "all"):
        films = _in_split(films, split, account)
    if not films:
        raise DataError(origin, ["no film is left to measure", *account.left_out_sentences()])
    rows = list(films.values())
    target = _target(rows, columns, reading)
    by_condition, unlabelled = {}, []
    for name in cells.scores:
        condition = name or target or "the label"
        if scores := _labelled_scores(films, cells, name, condition, target, by):
            by_condition[condition] = scores
        else:
            unlabelled.append(condition)
    if not by_condition:
        raise LungateError(f"no film is labelled for what {origin} scores: {', '.join(unlabelled)}")
    if not labels and target in by_condition:
        _check_labels_are_not_decisions(origin, table, by_condition[target])
    account.tell(origin, rows)
    return ScoreTable(
        name=release or origin.name,
        target=target,
        prevalence=number(prevalence) if prevalence and columns.target else None,
        films=rows,
        reasons={film.where: cells.reasons[index] for index, film in films.items() if cells.reasons[index]},
        by_condition=by_condition,
        unlabelled=unlabelled,
        patients_in_two_splits=in_two_splits,
    )


def _read_cells(origin: Path, table: Table, columns: ScoreColumns, threshold: float | None) -> _Cells:
    """`threshold` replaces the table's own for its first score."""
    scores, thresholds, problems = dict[str, Array](), dict[str, float](), list[str]()
    for name, column in sorted(columns.by_condition.items()):
        scores[name] = score_columns.read_numbers(table, column.at, problems)
        if problems:
            break
        if np.isnan(scores[name]).all():
            raise TableError(f"its column {table.header[column.at]!r} holds no score")
        if threshold is None or thresholds:
            thresholds[name] = score_columns.read_threshold(table, column, problems)
        else:
            thresholds[name] = threshold
        if _are_probabilities(scores[name]) and not 0 <= thresholds[name] <= 1:
            raise TableError("its scores lie between 0 and 1, and so must the threshold. Write 50% as 0.5")
    if problems:
        raise DataError(origin, problems)
    has_none = np.isnan(np.stack(list(scores.values()))).all(0).tolist()
    stated = score_columns.cells_under(table, "reason_code")
    reasons = [(reason or _NO_SCORE) if none else "" for reason, none in zip(stated, has_none, strict=True)]
    return _Cells(scores, thresholds, score_columns.read_indeterminate(table), reasons)


def _labelled_films(
    origin: Path, table: Table, columns: ScoreColumns, labels: Path | None, by: Sequence[str], account: Account
) -> dict[int, Row]:
    """By the index of each film's line among the table's."""
    classes, findings = Classes(columns.classes, columns.target), columns.findings
    label_table = open_labelled(labels, table.options, findings) if labels else None
    tables = [table, label_table] if label_table else [table]
    with naming(origin):
        check_columns(table.options, tables, [*score_columns.NAMES, *findings, *by])
    check_groupings(by, tables)
    if label_table:
        needs_date = joins_by_date(label_table)
        parser = Parser(table, origin.parent, None, by=by, needs_date=needs_date, needs_name=False)
    else:
        table = _with_labels(origin, table, findings)
        parser = Parser(table, origin.parent, classes, findings, by, needs_name=False)
    films = _rows(origin, parser, account)
    _check_each_once(origin, films)
    account.sentences += parser.sentences(*_used(table, columns))
    index_of = {line: index for index, line in enumerate(table.lines)}
    indices = [index_of[line] for line in films]
    if not (labels and label_table):
        return dict(zip(indices, films.values(), strict=True))
    parser = Parser(label_table, labels.parent, classes, findings, by, needs_date=needs_date)
    rows = _rows(labels, parser, account)
    account.sentences += [f"The labels are from {labels}.", *parser.sentences()]
    joined = join(labels, list(rows.values()), list(films.values()), table.options.days, account)
    return {indices[place]: film for place, film in joined}


def _with_labels(origin: Path, table: Table, findings: Sequence[str]) -> Table:
    """The findings' columns could not be looked for until the scores had named them."""
    places = {name: at for name in findings if (at := table.place(name)) is not None}
    if not places and "label" not in table.columns:
        advice = "Give a spreadsheet of them with --data, or name their column with --column label=TITLE"
        raise DataError(origin, [f"it holds no labels. {advice}"])
    return replace(table, columns=table.columns | places)


def _rows(origin: Path, parser: Parser, account: Account) -> dict[int, Row]:
    problems: list[str] = []
    rows = parser.rows(account, problems)
    if problems:
        raise DataError(origin, problems)
    return {line: parser.with_whole_path(row) for line, row in rows.items()}


def _check_each_once(origin: Path, films: dict[int, Row]) -> None:
    first: dict[str, Row] = {}
    problems = []
    for film in films.values():
        if film.names.file and (other := first.setdefault(film.names.file, film)) is not film:
            problems.append(f"{film.where}: this file is already on {other.where}")
    if problems:
        raise DataError(origin, problems)


def _used(table: Table, columns: ScoreColumns) -> tuple[list[int], list[str]]:
    """The places of the columns that are read beside the usual ones, and the names of those that are not read."""
    places = [at for column in columns.by_condition.values() for at in (column.at, column.threshold_at)]
    used = [at for at in (*places, *map(table.place, _BESIDE_SCORES)) if at is not None]
    is_ours = columns.target or columns.findings
    return used, [name for name in score_columns.NAMES if is_ours or table.columns.get(name) not in used]


def _without_incidental(films: dict[int, Row], reasons: Sequence[str], account: Account) -> dict[int, Row]:
    scored_studies = {film.study for index, film in films.items() if not reasons[index]}
    kept = {}
    for index, film in films.items():
        if reasons[index] and is_incidental(film, reasons[index], scored_studies):
            account.leave_out("film", INCIDENTAL, "")
        else:
            kept[index] = film
    return kept


def _patients_in_two_splits(films: Sequence[Row]) -> int | None:
    stated = {(film.group, film.split) for film in films if film.split}
    counts = Counter(patient for patient, _ in stated)
    return sum(count > 1 for count in counts.values()) if stated else None


def _in_split(films: dict[int, Row], split: str | None, account: Account) -> dict[int, Row]:
    """The split that the other commands give these patients."""
    stated = {film.group: film.split for film in films.values() if film.split}
    if not stated and not any(film.patient for film in films.values()):
        raise LungateError("--split needs each film's patient, and no table names any")
    kept = {}
    for index, film in films.items():
        if (film.split or stated.get(film.group) or (split_of(film.patient) if film.patient else "train")) == split:
            kept[index] = film
        else:
            account.leave_out("film", f"outside the {split} split", "")
    return kept


def _target(films: Sequence[Row], columns: ScoreColumns, reading: TableOptions) -> str | None:
    """Where the table does not name it, a label must be known to mean positive. A guess could turn the AUC round."""
    labels = Counter(film.label for film in films if film.label)
    if TARGET not in columns.by_condition or not labels:
        return columns.target
    target = columns.target
    if target is None:
        named = [class_name(label) for cell, label in reading.labels if spelt_out(cell) == POSITIVE]
        candidates = labels.keys() & {"covid", POSITIVE, *named}
        if len(candidates) != 1:
            found = ", ".join(repr(label) for label, _ in labels.most_common(10))
            raise LungateError(
                f"one label must be the positive one, and these are {found}. Say which each is, with "
                "--label CELL=positive or --label CELL=negative. With nothing after the =, those rows are left out."
            )
        target = candidates.pop()
    check_labels(films, [*columns.classes, target], target)
    return target


def _labelled_scores(
    films: dict[int, Row], cells: _Cells, name: str, condition: str, target: str | None, by: Sequence[str]
) -> LabelledScores | None:
    truths = {index: truth(film, condition, target) for index, film in films.items()}
    known = [index for index, positive in truths.items() if positive is not None]
    if not known:
        return None
    rows, scores = [films[index] for index in known], cells.scores[name][known]
    return LabelledScores(
        condition,
        cells.thresholds[name],
        rows,
        positive=np.array([truths[index] for index in known], bool),
        screened=~np.isnan(scores),
        probability=np.nan_to_num(scores),
        indeterminate=cells.indeterminate[known],
        groups=groups_of(rows, by),
        are_probabilities=_are_probabilities(cells.scores[name]),
    )


def _are_probabilities(scores: Array) -> bool:
    return bool(np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1)


def _check_labels_are_not_decisions(origin: Path, table: Table, scores: LabelledScores) -> None:
    """A vendor's `Result` is the model's own answer, against which it would be perfect."""
    title = table.title("label")
    if key(title) == "label" or "label" in dict(table.options.columns):
        return
    if (scores.flagged == scores.positive)[scores.screened].all():
        advice = f"Give the true labels with --data, or vouch for these with --column 'label={title}'"
        raise DataError(
            origin, [f"{title!r} always agrees with the score, so it looks like the model's answer. {advice}"]
        )
