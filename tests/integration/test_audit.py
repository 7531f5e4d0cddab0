"""The audit, and refitting to a site's films."""

import csv
import json
import re
import shutil
import sys
import zipfile
from pathlib import Path

import cv2
import pytest

from lungate.releases.repository import Repository
from tests.kit import films, forms
from tests.kit.processes import lungate, run


def audit(folder, rows, *options):
    lungate(
        "audit", "--data", films.write_manifest(folder / "manifest.csv", rows), "--out", folder / "audit.html", *options
    )
    return json.loads((folder / "audit.json").read_text()), (folder / "audit.html").read_text()


@pytest.mark.parametrize("planted", [True, False])
def test_a_corner_mark_on_one_class_is_named_and_clean_data_is_not_blamed(data, tmp_path, planted):
    """Normal films of one source, with labels that mean nothing."""
    normal = {
        row["patient"]: row for row in films.rows(data) if (row["source"], row["label"]) == ("nih_rsna", "normal")
    }
    rows = []
    for number, row in enumerate(list(normal.values())[:120]):
        pixels = films.pixels(row)
        if planted and number % 2:
            pixels[6:13, -14:-7] = 255
        cv2.imwrite(str(tmp_path / f"{number}.png"), pixels)
        rows.append({"path": f"{number}.png", "label": ["normal", "covid"][number % 2], "patient": row["patient"]})
    found, page = audit(tmp_path, rows)
    check = found["shortcuts"]["lungs_blanked"]
    assert (check["verdict"], check.get("place")) == (("fail", "top right corner") if planted else ("pass", None))
    assert ("top right corner" in page) == planted


def test_the_report_on_mixed_sources(data, tmp_path):
    everything = films.rows(data)
    rows = [row for row in everything if row["label"] == "covid"] + [
        row for row in everything if row["label"] != "covid"
    ][:120]
    (tmp_path / "ct").write_bytes(forms.dicom(forms.sample(), Modality="CT"))
    shutil.copy(rows[0]["path"], tmp_path / "copy.jpg")
    rows += [rows[0] | {"path": "ct", "mask": "", "source": "<script>x"}, rows[0] | {"path": "copy.jpg", "patient": ""}]
    found, page = audit(tmp_path, rows, "--mistakes", 2)
    verdicts = {name: check["verdict"] for name, check in found["shortcuts"].items()}
    assert verdicts["source_alone"] == verdicts["shared_between_splits"] == "fail"
    assert found["shortcuts"]["shared_between_splits"]["near_duplicates"] == [["line 2", f"line {len(rows) + 1}"]]
    assert found["all"]["films"] == len(rows)
    assert found["all"]["confusion"]["positive"]["not_screened"] == found["not_screened_reasons"]["other_modality"] == 1
    assert found["all"]["auc"]["low"] < found["all"]["auc"]["value"] < found["all"]["auc"]["high"]
    assert set(found["by"]) == {"source", "view", "sex", "age_group"}
    assert "<script" not in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert page.count("A film with its lung outline") >= 2
    assert "cannot tell COVID-19 from other pneumonia" in page
    assert re.search(r"A false alarm of covid.*?<code>[^<]*/cxr/images/[^<]*\.jpg</code>", page, re.DOTALL)
    assert "source alone" in found["conclusion"][1]


def test_evaluate_groups_by_any_column_and_writes_each_films_prediction(data, tmp_path, screen):
    rows = [row for row in films.rows(data) if row["age_group"] != "child"][:6]
    with zipfile.ZipFile(tmp_path / "films.zip", "w") as archive:
        for number, row in enumerate(rows):
            archive.write(row["path"], f"{number}.jpg")
    paths = [*(f"films.zip/{number}.jpg" for number in range(5)), Path(rows[5]["path"]).as_uri()]
    own = [
        {"File": path, "Result": number % 2, "MRN": number + 1, "Ward Name": "AAABBB"[number], "Date": "2025-03-14"}
        for number, path in enumerate(paths)
    ]
    options = ["--by", "Ward Name", "--by", "year", "--predictions", tmp_path / "out.csv", "--json"]
    found = json.loads(lungate("evaluate", "--data", films.write_manifest(tmp_path / "in.csv", own), *options).stdout)
    assert {ward: group["positives"] for ward, group in found["by"]["ward_name"].items()} == {"A": 1, "B": 2}
    assert found["by"]["year"]["2025"]["films"] == 6
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        written = sorted(csv.DictReader(file), key=lambda row: row["patient"])
    assert written[0]["file"] == str(tmp_path / "films.zip/0.jpg")
    served = [screen(Path(row["path"]).read_bytes()).scores.covid_probability for row in rows]
    assert [float(row["covid_probability"]) for row in written] == pytest.approx(served, abs=0.02)


def test_a_site_refits_without_pytorch_and_too_few_positives_are_refused(data, tmp_path, pipeline):
    adults = [row | {"source": "ours", "split": "train"} for row in films.rows(data) if row["age_group"] != "child"]
    sick, well = (
        [row for row in adults if row["label"] == "covid"],
        [row | {"label": "Negative"} for row in adults if row["label"] == "normal"],
    )

    def calibrate(rows, **options):
        manifest = films.write_manifest(tmp_path / "ours.csv", rows)
        arguments = ["--data", manifest, "--repository", tmp_path / "site", "--name", "ours", "--prevalence", 0.05]
        return run(sys.executable, "-X", "importtime", "-m", "lungate", "calibrate", *arguments, **options)

    assert "at least 20 patients with covid" in calibrate(sick[:10] + well[:40], ok=False).stderr
    assert (
        "does not know the label 'covd' (first on line 2)" in calibrate([sick[0] | {"label": "covd"}], ok=False).stderr
    )
    done = calibrate(sick + well[:80])
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)
    assert "Cross-validated" in done.stdout
    ours = Repository(tmp_path / "site").release()
    assert (ours.based_on, ours.calibrations["covid"].prevalence, list(ours.calibrations["covid"].films)) == (
        pipeline.release.name,
        0.05,
        ["ours"],
    )
    assert [model.sha256 for model in ours.models] == [model.sha256 for model in pipeline.release.models]
    assert "cannot tell COVID-19 from other pneumonia" in ours.limits[0]


def test_unseen_sources_are_measured_beside_a_control_and_seen_ones_refused(data, tmp_path):
    def some(source, label, /, **changes):
        found = [row for row in films.rows(data) if (row["source"], row["label"]) == (source, label)]
        return [row | changes for row in found[:25]]

    rows = [*some("cohen", "covid", source="far"), *some("shenzhen", "normal", source="far")]
    rows += [*some("hannover", "covid", split="train"), *some("nih_rsna", "normal", split="train")]
    manifest = films.write_manifest(tmp_path / "manifest.csv", [{"split": ""} | row for row in rows])
    found = json.loads(lungate("evaluate", "--data", manifest, "--unseen", "far", "--json").stdout)["unseen"]
    assert found["positives"] + found["normals"] == 50  # test patients are all in the reported half
    assert found["auc"]["value"] > 0.8
    assert found["lungs_blanked_auc"]["low"] < found["lungs_blanked_auc"]["high"]
    renamed = [row | {"split": "", "source": "far"} for row in films.rows(data, "train") if row["source"] == "nih_rsna"]
    disguised = films.write_manifest(tmp_path / "disguised.csv", renamed[:5])
    assert "not unseen" in lungate("evaluate", "--data", disguised, "--unseen", "far", ok=False).stderr
    assert "not unseen" in lungate("evaluate", "--data", manifest, "--unseen", "hannover", ok=False).stderr
