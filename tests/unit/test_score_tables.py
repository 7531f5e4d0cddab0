"""Scores from anywhere, joined to their labels, and what the audit says of them."""

import csv
import json
import re
import stat
from datetime import date, timedelta

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from lungate.errors import LungateError
from lungate.tables.options import TableOptions
from lungate_training.commands.audit import command
from lungate_training.data.account import Account
from lungate_training.data.films import split_of
from lungate_training.evaluation.audits import audit_scores
from lungate_training.evaluation.per_film import write_predictions
from lungate_training.evaluation.score_table import read_score_table

SCREENED = """file,reason_code,covid_probability,target,threshold,MRN,accession,study_uid,instance_uid,study_date
/x.zip/1/PA,,0.9,covid,0.5,007,A1,1.1,1.1.1,2025-03-14
/x.zip/1/LAT,not_frontal,,,,007,A1,1.1,1.1.2,2025-03-14
/x.zip/copy/PA,,0.9,covid,0.5,007,A1,1.1,1.1.1,2025-03-14
/x.zip/2/PA,,0.2,covid,0.5,007,A2,1.2,1.2.1,2025-06-20
/x.zip/3/AP,no_lungs,,,,8,A3,1.3,1.3.1,2025-03-15
/x.zip/4/knee,other_body_part,,,,8,A4,1.4,1.4.1,2025-03-15
/x.zip/5/PA,,0.7,covid,0.5,9,A5,1.5,1.5.1,2025-03-16
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")

    def read(scores, labels=None, reading=None, account=None, **options):
        (folder / "scores.csv").write_text(scores)
        (folder / "pcr.csv").write_text(labels or "")
        reading, account = TableOptions(**reading or {}), account or Account()
        return read_score_table(folder / "scores.csv", labels and folder / "pcr.csv", reading, account, **options)

    return read


def audited(read, *tables, **options):
    account = Account()
    return audit_scores(read(*tables, account=account, **options), None, account)


@pytest.mark.parametrize(
    "labels",
    [
        "Accession No,PCR\nA1,Detected\nA2,Not detected\nA3,Detected\nA9,Detected\n",
        "StudyInstanceUID,PCR\n1.1,Detected\n1.2,Not detected\n1.3,Detected\n1.9,Detected\n",
        "MRN,Collected,PCR\n7,14/03/2025,neg\n7,16/03/2025,pos\n7,19/06/2025,neg\n8,13/03/2025,pos\n9,20/03/2025,pos\n",
        "Accession,MRN,Collected,PCR\nLAB1,7,2025-03-16,1\nLAB2,7,2025-06-19,0\nLAB3,8,2025-03-13,1\nLAB4,5,2025-03-13,1\n",
    ],
)
def test_a_row_finds_its_studys_films_and_a_lateral_is_no_miss(read, labels):
    audit = audited(read, SCREENED, labels)
    films = audit.by_condition["covid"].films
    assert [(film.file, film.label) for film in films] == [
        ("/x.zip/1/PA", "covid"),
        ("/x.zip/2/PA", "negative"),
        ("/x.zip/3/AP", "covid"),
    ]
    assert audit.figures["all"]["confusion"]["positive"] == {"flagged": 1, "not_flagged": 0, "not_screened": 1}
    assert audit.figures["patients"] == 2
    said = " ".join(audit.figures["omissions"])
    for omission in ("1 row with no film", "with no label", "instance UID of another", "lateral", "no lungs: 1"):
        assert omission in said


@pytest.mark.parametrize(
    ("scores", "labels", "cause"),
    [
        (SCREENED, "accession,PCR\nA1,pos\nA1,neg\n", "line 3: it disagrees with line 2"),
        (SCREENED, "accession,MRN,PCR\nA1,9,pos\n", "another patient's study"),
        (SCREENED.replace("A5", "A1"), "accession,PCR\nA1,pos\n", "several patients have this accession"),
        (SCREENED, "path,PCR\nelsewhere/PA,pos\n", "several files have this name"),
        (SCREENED, "MRN,date,PCR\n7,03/04/2025,pos\n", "--date-format"),
        (SCREENED, "accession,PCR\nA1,pos\nA2,covd\n", "does not know the label 'covd'"),
        (SCREENED.replace("MRN", "x"), "MRN,date,PCR\n7,2025-03-14,pos\n", "--identifiers"),
        (SCREENED.replace("0.7,covid,0.5", "0.7,covid,0.6"), "accession,PCR\nA1,pos\n", "states 2 thresholds"),
        (SCREENED, "accession,PCR\n", "no row holds a result"),
        (SCREENED, "\n", "it is empty"),
        (SCREENED, None, "holds no labels"),
        ("score,label\n0.5,1\n", None, "--threshold"),
        ("file,risk,label\na,0.5,1\n", None, "--column score=TITLE"),
        ("score,threshold,label\nhigh,0.5,1\n", None, "line 2: the score is no number"),
        ("score,threshold,label\n40%,50,1\n", None, "Write 50% as 0.5"),
        ("file,score,threshold,label\na,0.4,0.5,1\na,0.6,0.5,1\n", None, "already on line 2"),
        ("score,threshold,label\n0.4,0.5,clear\n0.4,0.5,pneumonia\n", None, "--label CELL=positive"),
        ("score,threshold,label\n0.4,0.5,tb\n0.4,0.5,covid\n", None, "does not know the label 'tb'"),
        ("score,threshold,Result\n0.4,0.5,negative\n0.6,0.5,positive\n", None, "looks like the model's answer"),
    ],
)
def test_what_would_give_wrong_figures_is_refused(read, scores, labels, cause):
    with pytest.raises(LungateError, match=re.escape(cause)):
        read(scores, labels)


@given(st.lists(st.tuples(st.integers(-6, 6), st.booleans()), min_size=1, max_size=5), st.integers(0, 5))
def test_any_positive_test_within_the_days_decides(read, tests, days):
    rows = [f"9,{date(2025, 3, 16) + timedelta(offset)},{int(positive)}\n" for offset, positive in tests]
    table = read(SCREENED, "MRN,date,PCR\n7,2025-06-20,0\n" + "".join(rows), {"days": days})
    near = [positive for offset, positive in tests if abs(offset) <= days]
    assert [film.label == "covid" for film in table.films if film.patient == "9"] == ([any(near)] if near else [])


def test_each_score_keeps_its_own_threshold(read):
    scores = (
        "file,covid_probability,target,threshold,lung_opacity_probability,lung_opacity_threshold\n"
        "a,0.9,covid,0.1,0.4,0.6\nb,0.3,covid,0.1,0.7,0.6\n"
    )
    both = read(scores, "file,PCR,Opacity\na,pos,no\nb,neg,\n").by_condition
    assert {name: (each.threshold, each.probability.tolist()) for name, each in both.items()} == {
        "covid": (0.1, [0.9, 0.3]),
        "lung_opacity": (0.6, [0.4]),
    }
    chosen = read(scores, "file,PCR\na,pos\nb,neg\n", {"columns": (("score", "lung_opacity_probability"),)})
    assert (chosen.by_condition["covid"].threshold, chosen.by_condition["covid"].flagged.tolist()) == (
        0.6,
        [False, True],
    )


@pytest.mark.parametrize(
    ("cell", "meanings", "target"), [("tb", ("tb", "positive"), "positive"), ("1", ("positive", "tb"), "tb")]
)
def test_the_positive_label_can_be_named(read, cell, meanings, target):
    table = read(f"score,label\n0.9,{cell}\n0.1,normal\n", None, {"labels": (meanings,)}, threshold=0.5)
    assert table.by_condition[target].positive.tolist() == [True, False]


def vendors(count=400):
    """Scores from 0 to 100, which are noise on one scanner. Most positives are in one ward."""
    rng = np.random.default_rng(0)
    positive, is_old = np.arange(count) % 3 == 0, np.arange(count) % 4 == 0
    scores = (30 + 10 * rng.normal(3 * (positive & ~is_old))).round(1)
    lines = ["Image;MRN;Exam Date;Device;Ward;AI Score;Ground Truth"]
    for at in range(count):
        ward = ("ICU", "icu", "ICU")[at % 9 // 3] if positive[at] == (at % 10 != 0) else "=Clinic"
        cells = [f"<b>{at}.dcm", at + 1, f"2025-0{1 + at % 5}-20", "Old" if is_old[at] else "New", ward]
        lines.append(";".join(map(str, [*cells, str(scores[at]).replace(".", ","), int(positive[at])])))
    return "\n".join(lines), positive, scores


def test_a_vendors_scores_from_the_command(tmp_path):
    text, positive, scores = vendors()
    (tmp_path / "vendor.csv").write_text(text)
    options = [
        "--scores",
        tmp_path / "vendor.csv",
        "--threshold",
        45,
        "--out",
        tmp_path / "audit.html",
        "--mistakes",
        1,
    ]
    options += ["--by", "Device", "--by", "ward", "--by", "quarter", "--predictions", tmp_path / "films.csv"]
    done = CliRunner().invoke(command, list(map(str, options)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    found, page = json.loads((tmp_path / "audit.json").read_text()), (tmp_path / "audit.html").read_text()
    assert found["all"]["auc"]["value"] == pytest.approx(roc_auc_score(positive, scores))
    assert found["all"]["sensitivity"]["value"] == pytest.approx((scores[positive] >= 45).mean())
    assert found["all"]["calibration_error"] is None
    assert (set(found["by"]["ward"]), set(found["by"]["quarter"])) == ({"ICU", "=Clinic"}, {"2025 Q1", "2025 Q2"})
    good, sound, weakest = found["conclusion"]
    assert f"{(scores[positive] >= 45).mean():.0%} of {positive.sum()} films" in good
    assert sound.endswith("failed: ward alone.")
    assert "where the device is Old" in weakest
    worst_miss = np.flatnonzero(positive)[scores[positive].argmin()]
    assert re.search(rf"A miss of positive.*?&lt;b&gt;{worst_miss}\.dcm.*A false alarm", page, re.DOTALL)
    with (tmp_path / "films.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["positive_answer"] == "false_negative" for row in rows] == (positive & (scores < 45)).tolist()
    assert {row["ward"] for row in rows} == {"ICU", "'=Clinic"}
    assert {stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("films.csv", "audit.html")} == {0o600}

    options[-1] = tmp_path / "vendor.csv"
    assert "would be lost" in CliRunner().invoke(command, list(map(str, options))).output
    assert (tmp_path / "vendor.csv").read_text() == text


def test_predictions_give_the_same_figures_again(read, tmp_path):
    first = audited(read, SCREENED, "accession,PCR,Ward\nA1,pos,a\nA2,neg,b\nA3,pos,b\nA5,neg,\n", by=["ward", "month"])
    write_predictions(tmp_path / "films.csv", first.by_condition, first.figures, first.reasons)
    again = audited(read, (tmp_path / "films.csv").read_text(), by=["ward", "month"])
    for key in ("all", "by", "not_screened_reasons", "conclusion"):
        assert again.figures[key] == first.figures[key]


def test_a_check_says_how_many_patients_it_lacks(read):
    rows = [f"{at // 2},{'AB'[at % 2]},0.{at},{int(at < 6)}\n" for at in range(30)]
    check = audited(read, "patient,site,score,label\n" + "".join(rows), threshold=0.5).figures["shortcuts"][
        "source_alone"
    ]
    assert (check["verdict"], check["lacks"]) == ("cannot tell", {"positive": 7, "negative": 0})
    assert check["words"].endswith("lacks 7 positive patients.")


@pytest.mark.parametrize(
    ("agreeing", "patients", "verdict"), [(5, 400, "pass"), (7, 30, "cannot tell"), (7, 400, "fail")]
)
def test_a_column_passes_only_if_it_gives_little_away(read, agreeing, patients, verdict):
    """In `agreeing` of ten pairs, site A has the positive patient and site B the negative one."""
    sites = ["AB"[(at + (at // 2 % 10 >= agreeing)) % 2] for at in range(patients)]
    rows = [f"{at},{site},0.5,{1 - at % 2}\n" for at, site in enumerate(sites)]
    checks = audited(read, "patient,site,score,label\n" + "".join(rows), threshold=0.5).figures["shortcuts"]
    assert checks["source_alone"]["verdict"] == verdict


def test_a_column_that_is_not_given_does_not_pass(read):
    rows = [f"{at},north,0.{at},{at % 2}\n" for at in range(30)]
    checks = audited(read, "patient,site,score,label\n" + "".join(rows), threshold=0.5).figures["shortcuts"]
    assert (checks["source_alone"]["verdict"], checks["view_alone"]["verdict"]) == ("pass", "cannot tell")


def test_splits_are_by_patient_as_for_films(read):
    test = read(vendors()[0], threshold=45, split="test").films
    assert [film.patient for film in test] == [str(at) for at in range(1, 401) if split_of(str(at)) == "test"]
    leaky = audited(read, "patient,split,score,label\n07,train,0.1,1\n7,test,0.9,0\n", threshold=0.5)
    assert leaky.figures["shortcuts"]["shared_between_splits"]["verdict"] == "fail"


@pytest.mark.parametrize(("by", "cause"), [("room", r"none of .*Device, Ward"), ("image", "makes 400 groups")])
def test_a_grouping_must_be_a_column_of_few_values(read, by, cause):
    with pytest.raises(LungateError, match=cause):
        read(vendors()[0], threshold=45, by=[by])
