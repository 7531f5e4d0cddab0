"""A site's live results against what came true, by release and month. They need no films."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from lungate.results.outcomes import Case, by_group
from lungate_training.evaluation.bootstrap import Bootstrap, estimate, show
from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.tables import Table, words

_COUNTS = ("studies", "patients", "positives", "expected_positives")
_ESTIMATES = ("sensitivity", "specificity", "auc", "calibration_error", "indeterminate")


def live_figures(cases: Sequence[Case]) -> list[Figures]:
    """A row for each release, condition and month, and one for all its months."""
    months: dict[tuple[str, str], dict[str, list[Case]]] = defaultdict(dict)
    for group, own in by_group(cases).items():
        months[group.release, group.condition][group.month] = own
    rows = []
    for (release, condition), by_month in months.items():
        whole = [case for own in by_month.values() for case in own]
        for month, own in (by_month | {"all": whole}).items():
            rows.append({"release": release, "condition": condition, "month": month, **_figures(own)})
    return rows


def live_tables(rows: Sequence[Figures]) -> Iterator[Table]:
    header = ["Release", "Month", *map(words, (*_COUNTS, *_ESTIMATES))]
    for condition in sorted({row["condition"] for row in rows}):
        cells = [
            [row["release"], row["month"], *(str(row[key]) for key in _COUNTS), *(show(row[key]) for key in _ESTIMATES)]
            for row in rows
            if row["condition"] == condition
        ]
        yield Table(f"Live results for {condition}, against what came true", header, cells)


def _figures(cases: Sequence[Case]) -> Figures:
    positive, probability, flagged, indeterminate = (
        np.array([getattr(case, name) for case in cases])
        for name in ("positive", "probability", "flagged", "indeterminate")
    )
    patients, everyone = [str(case.patient) for case in cases], np.ones(len(cases), bool)
    bootstrap = Bootstrap(patients)
    draws = {
        "sensitivity": bootstrap.share(flagged, positive),
        "specificity": bootstrap.share(~flagged, ~positive),
        "auc": bootstrap.auc(probability, positive, ~positive),
        "calibration_error": bootstrap.calibration_error(probability, positive, everyone),
        "indeterminate": bootstrap.share(indeterminate, everyone),
    }
    counts = {
        "studies": len(cases),
        "patients": len(set(patients)),
        "positives": int(positive.sum()),
        "expected_positives": round(float(probability.sum()), 1),
    }
    return counts | {name: estimate(each) for name, each in draws.items()}
