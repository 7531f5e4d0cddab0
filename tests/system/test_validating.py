"""The guide from an archive to a calibrated release, as a reader would type it, and its reports in a real browser."""

import csv
import json
import os
import re
import sys
import zipfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from openpyxl import Workbook
from pyarrow import parquet
from pydicom import uid
from sklearn.metrics import roc_auc_score

from lungate.releases.repository import Repository
from lungate.tables.options import TableOptions
from lungate_training.data.films import load_films, split_of
from tests.kit import films, forms
from tests.kit.browser import Browser
from tests.kit.processes import ROOT, run

EACH = 40  # patients with COVID-19, and without
GUIDE = ROOT / "docs/guides/validating.md"


def write_site(folder, data):
    """Each patient has a frontal film, and some have a lateral. The last one's test is pending."""
    adults = {row["patient"]: row for row in films.rows(data, table="full.csv") if row["age_group"] != "child"}
    sick, well = ([row for row in adults.values() if row["label"] == label] for label in ("covid", "normal"))
    book = Workbook()
    book.active.append(["MRN", "Collection Date", "SARS-CoV-2 PCR", "Ward"])
    results = ["Detected"] * EACH + ["Not detected"] * EACH + ["Pending"]
    with zipfile.ZipFile(folder / "export.zip", "w") as archive:
        for number, (row, result) in enumerate(zip(sick[:EACH] + well[: EACH + 1], results, strict=True), 1):
            day = date(2025, 1, 1) + timedelta(number * 37 % 90)
            tags = {"PatientID": f"{number:06}", "AccessionNumber": f"A{number}", "StudyDate": f"{day:%Y%m%d}"}
            tags |= {"StudyInstanceUID": uid.generate_uid(), "Manufacturer": ("North", "South")[number % 2]}
            archive.writestr(f"{number}/IM1", forms.dicom(films.pixels(row), **tags))
            if number % 10 == 0:
                archive.writestr(
                    f"{number}/IM2", forms.dicom(np.zeros((256, 256), np.uint8), ViewPosition="LL", **tags)
                )
            book.active.append([number, f"{day + timedelta(1):%d/%m/%Y}", result, ("ICU", "Emergency")[number % 3 > 0]])
    book.save(folder / "pcr.xlsx")


def follow_the_guide(folder, data):
    write_site(folder, data)
    script = "".join(re.findall(r"^```sh\n(.*?)^```", GUIDE.read_text(), re.MULTILINE | re.DOTALL))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run("bash", "-ec", script, cwd=folder, env=os.environ | {"PATH": path})
    return folder


def test_the_guide_leads_to_an_audit_and_a_live_release(data, tmp_path):
    followed = follow_the_guide(tmp_path, data)
    before, after = (json.loads((followed / f"{name}.json").read_text()) for name in ("before", "after"))
    rows = [row for row in parquet.read_table(followed / "results.parquet").to_pylist() if row["target"]]
    scored = [(int(row["patient_id"]), row["covid_probability"]) for row in rows if int(row["patient_id"]) <= 2 * EACH]
    expected = roc_auc_score([number <= EACH for number, _ in scored], [score for _, score in scored])
    assert before["all"]["auc"]["value"] == pytest.approx(expected)
    assert before["patients"] == 2 * EACH
    assert before["films"] - before["all"]["not_screened"] == len(scored)
    laterals_alone = set(range(10, 2 * EACH + 1, 10)) - {number for number, _ in scored}
    assert before["films"] == 2 * EACH + len(laterals_alone)  # a lateral beside a scored film is no miss
    assert set(before["by"]["month"]) == {"2025-01", "2025-02", "2025-03"}
    assert set(before["by"]["scanner"]) == set(after["by"]["scanner"]) == {"North", "South"}
    with (followed / "films.csv").open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == before["films"]

    live = Repository(followed / "models").release()
    assert (live.name, live.calibrations["covid"].prevalence) == ("ours-1", pytest.approx(0.5, abs=0.1))
    assert 0 < after["patients"] <= sum(split_of(str(number)) == "test" for number in range(1, 2 * EACH + 1))
    assert after["shortcuts"]["lungs_blanked"]["lacks"]["positive"] == 10 - (
        after["all"]["positives"] - after["all"]["confusion"]["positive"]["not_screened"]
    )

    # The zip's own headers lead to the same films as the table does.
    by_table, by_headers = (
        load_films(followed / "pcr.xlsx", TableOptions(films=followed / name), by=["scanner"])
        for name in ("results.parquet", "export.zip")
    )
    assert len(by_table) == 2 * EACH + 2 * EACH // 10
    assert sorted((film.file, film.label, film.digest, film.columns["scanner"]) for film in by_table) == sorted(
        (film.file, film.label, film.digest, film.columns["scanner"]) for film in by_headers
    )

    with Browser() as browser:
        for width in (1200, 390):
            browser.resize(width)
            for name, found in (("after", after), ("before", before)):
                browser.get((followed / f"{name}.html").as_uri())
                assert browser.text("h1 + p") == " ".join(found["conclusion"])
                assert "1 row with no result" in browser.text("#omissions")
                too_wide = (
                    "return [...document.querySelectorAll('html, .scroll')].filter(e => e.scrollWidth > e.clientWidth)"
                )
                assert browser.execute_script(too_wide) == []
