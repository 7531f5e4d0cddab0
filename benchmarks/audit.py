"""The time and memory of `lungate audit --scores`: python -m benchmarks.audit [FILMS].

The scores are made up, in a table with every column that `lungate screen --out --identifiers` writes. Each film has a
patient of its own, which is the hardest case, and a PCR result in a workbook that names only the patient and a day.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from openpyxl import Workbook

from lungate.archives import formats
from lungate.archives.rows import Layout, Row
from lungate.releases.repository import locate

FIRST_DAY = date(2025, 1, 1)


def write_tables(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    positive, days = rng.random(count) < 0.2, rng.integers(0, 365, count).tolist()
    layout = Layout.of(locate(None, None)[1], identifiers=True)
    numbers = [name for name, kind in layout.columns.items() if kind is float]

    def rows() -> Iterator[Row]:
        for at in range(count):
            row: Row = dict(zip(numbers, rng.random(len(numbers)).tolist(), strict=True))
            row |= dict.fromkeys(("study_uid", "series_uid", "instance_uid"), f"1.2.826.0.1.3680043.8.498.{at:038}")
            yield row | {
                "file": f"/data/export-2025.zip/{at // 1000}/IM{at:06}",
                "outcome": "screened",
                "decision": "indeterminate" if at % 10 == 0 else "suspected",
                "summary": "Moderate opacity in the middle and lower zones of the right lung.",
                "covid_probability": float(1 / (1 + np.exp(rng.normal(2 - 2 * positive[at])))),
                "target": "covid",
                "threshold": 0.2,
                "prevalence": 0.2,
                "lung_opacity_threshold": 0.5,
                "patient_id": f"P{at:07}",
                "accession_number": f"A{at:08}",
                "study_date": str(FIRST_DAY + timedelta(days[at])),
                "scanner": f"Scanner {rng.integers(8)}",
                "view": ("AP", "PA")[rng.integers(2)],
                "sex": "FM"[rng.integers(2)],
                "age_years": float(rng.integers(5, 95)),
                "release": layout.release,
            }

    with (folder / "results.parquet").open("wb") as file:
        formats.write(file, ".parquet", layout.columns, rows())
    book = Workbook(write_only=True)
    sheet = book.create_sheet("PCR")
    sheet.append(["MRN", "Collection Date", "SARS-CoV-2 PCR", "Facility", "Ward"])
    for at in range(count):
        result = "Detected" if positive[at] else "Not detected"
        day = FIRST_DAY + timedelta(days[at] + 1)
        sheet.append([f"P{at:07}", day, result, f"Site {rng.integers(4)}", f"Ward {rng.integers(20)}"])
    book.save(folder / "pcr.xlsx")


def main(count: int = 100_000) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_tables(folder, count)
        command = [sys.executable, "-m", "lungate", "audit", "--scores", "results.parquet", "--data", "pcr.xlsx"]
        command += ["--by", "scanner", "--by", "ward", "--by", "month", "--predictions", "films.csv"]
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit("The audit failed.")
    processor = usage.ru_utime + usage.ru_stime
    print(
        f"{count:,} scores: {seconds:.0f} s, of which {processor:.0f} s on a core, and {usage.ru_maxrss / 1024:.0f} MB."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
