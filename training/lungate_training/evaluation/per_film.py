"""Each film's prediction beside its labels, as a table that `audit --scores` can read again."""

import io
from collections.abc import Mapping
from datetime import date
from pathlib import Path

from lungate.archives import formats
from lungate.archives.entries import as_text
from lungate.archives.rows import Row as Cells
from lungate.files import write_atomically
from lungate_training.data.row import Row
from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.groups import UNKNOWN
from lungate_training.evaluation.scores import LabelledScores

SUFFIXES = (".csv", ".parquet")
_KINDS = {  # by whether a film is flagged, and whether it is positive
    (True, True): "true_positive",
    (True, False): "false_positive",
    (False, True): "false_negative",
    (False, False): "true_negative",
}


def write_predictions(
    out: Path, by_condition: Mapping[str, LabelledScores], figures: Figures, reasons: Mapping[str, str]
) -> None:
    """`reasons` says why a film has no score, by its `where`."""
    target = figures["target"]
    columns: dict[str, type] = dict.fromkeys(("file", "where", "patient", "study_uid", "accession_number"), str)
    columns |= {"study_date": date, "age_years": float, "split": str, "label": str}
    columns |= {"release": str, "reason_code": str, "indeterminate": bool}
    rows: dict[str, Cells] = {}
    groups: dict[str, dict[str, str]] = {}
    for name, scores in by_condition.items():
        threshold, shown = "threshold" if name == target else f"{name}_threshold", "target" if name == target else name
        columns |= {shown: str, f"{name}_probability": float, threshold: float, f"{name}_answer": str}
        for at, film in enumerate(scores.films):
            if film.where not in rows:
                rows[film.where] = _describe(film) | {
                    "release": as_text(figures["release"]),
                    "reason_code": reasons.get(film.where),
                }
                groups[film.where] = {grouping: str(column[at]) for grouping, column in scores.groups.items()}
            row, positive = rows[film.where], bool(scores.positive[at])
            row[shown] = name if name == target else "present" if positive else "absent"
            row |= {threshold: scores.threshold, f"{name}_answer": _KINDS[bool(scores.flagged[at]), positive]}
            if scores.screened[at]:
                row[f"{name}_probability"] = float(scores.probability[at])
                row["indeterminate"] = bool(scores.indeterminate[at])
    further = [name for name in next(iter(groups.values()), {}) if name not in columns]
    for where, row in rows.items():
        row |= {name: groups[where][name] for name in further if groups[where][name] != UNKNOWN}
    file = io.BytesIO()
    formats.write(file, out.suffix.lower(), columns | dict.fromkeys(further, str), rows.values())
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, file.getvalue(), mode=0o600)  # it names patients


def _describe(film: Row) -> Cells:
    cells = {
        "file": as_text(film.file),
        "where": as_text(film.where),
        "patient": film.patient,
        "study_uid": film.names.study_uid,
        "accession_number": film.names.accession,
        "study_date": film.date.isoformat() if film.date else None,
        "age_years": film.age,
        "split": film.split,
        "label": film.label,
    }
    return {name: cell for name, cell in cells.items() if cell != ""}
