"""What came true, joined to the bridge's stored scores, in the command's table, in Prometheus and in the audit."""

import json
import shutil
from datetime import date

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry

from lungate.cli import lungate
from lungate.results.outcomes import Case, Group, read_cases
from lungate_gateway.pacs.outcomes.figures import Figures, LiveFigures
from lungate_gateway.pacs.queue.schema import open_queue
from lungate_training.evaluation.live import live_figures
from tests.kit.bench import Bench, corrected, exposure

DAY = date(2026, 3, 10)
SHOWS = {1: "2 1", 2: "1 1", 3: "0 0", 4: "0 0", 5: "3 0", 6: "lateral"}
CLEAN = "accession,covid\n1001,1\n1002,0\n1003,1\n1004,0\n1005,1\n"


def film(number, day=DAY):
    names = {"StudyInstanceUID": f"1.3.{number}", "AccessionNumber": f"100{number}", "PatientID": f"P{number}"}
    return exposure(number, SHOWS[number], StudyDate=f"{day:%Y%m%d}", **names)


def bench_in(folder):
    return Bench(folder, destination="", hl7="", max_study_days=0)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    bench_in(folder).send(*map(film, SHOWS))
    return folder


@pytest.fixture
def state(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "state")


def take_in(state, text, *options):
    (file := state.parent / "results.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return CliRunner().invoke(lungate, ["pacs", "--state", str(state), "outcomes", str(file), *options])


def outcomes(state, condition="covid"):
    cases = read_cases(state / "outcomes.json")
    return [(case.flagged, case.positive) for case in cases if case.condition == condition]


def test_outcomes_reach_the_table_prometheus_and_the_audit(state, tmp_path):
    done = take_in(state, f"{CLEAN}1006,1\n1007,0\n1008,pending\n")
    assert "5 of 8" in done.output and "no study here: 1 (line 8)" in done.output and "score: 1 (line 7)" in done.output
    assert done.output.splitlines()[3].split() == ["made-up", "covid", "2026-03", "3", "2", "66.7%", "50.0%", "0.8"]
    (registry := CollectorRegistry()).register(LiveFigures(open_queue(state)))
    labels = {"release": "made-up", "condition": "covid", "month": "2026-03"}
    expected = {"sensitivity": 2 / 3, "specificity": 1 / 2, "calibration_error": (0.98 + 1.25) / 5}
    for name, value in expected.items():
        assert registry.get_sample_value(f"lungate_pacs_live_{name}", labels) == pytest.approx(value)

    arguments = ["audit", "--outcomes", str(state / "outcomes.json"), "--out", str(tmp_path / "audit.html")]
    assert CliRunner().invoke(lungate, arguments).exit_code == 0
    month, _ = json.loads((tmp_path / "audit.json").read_text())["live"]
    assert {name: month[name]["value"] for name in expected} == pytest.approx(expected)
    page = (tmp_path / "audit.html").read_text()
    assert ">2026-03</td>" in page
    assert "made-up flagged 67% of 3 study results with covid and 50% of the 2 others" in page
    assert not any(name in (state / "outcomes.json").read_text() for name in ("1001", "1.3.1", "P1"))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffLab export;\r\n;\r\nAccession Number;Name;PCR\r\n1001;A;Detected\r\n1002;B;Not detected\r\n;;\r\n"
        "1003;C;POSITIVE\r\n1004;D;neg\r\n1005;E;Yes\r\n",
        'COVID-19\taccession\n1.0\t1001.0\n0.0\t1002\ntrue\t"1,003"\nFALSE\t 1004 \nCOVID-19\taccession\n1\t1005',
        "StudyInstanceUID,covid\n1.3.1,1\n1.3.2,0\n1.3.3,1\n1.3.4,0\n1.3.5,1\n1.3.5,1\n",
        "patient_id,date,pcr\nP1,2026-03-13,1\nP1,2026-03-10,0\nP2,20260307,0\nP2,2026-03-14,1\nP3,2026/03/10,1\n"
        "P4,2026-03-10 08:30,0\nP5,2026-03-09,1\n",
        CLEAN.replace("covid", "Result").encode("utf-16"),
        "Acc No.,Diagnosis\n1001,COVID-19\n1002,Normal\n1003,COVID-19\n1004,pneumonia\n1005,covid\n",
    ],
    ids=["spreadsheet", "joined", "by UID", "by patient", "UTF-16", "classes"],
)
def test_every_form_of_a_file_gives_the_same_outcomes(state, text):
    assert take_in(state, text).exit_code == 0
    assert outcomes(state) == [(True, True), (True, False), (False, True), (False, False), (True, True)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,covid\nSECRET,1\n", "no line names the columns"),
        ("accession,finding\n1001,1\n", "covid, lung_opacity"),
        ("accession,covid,pcr\n1001,1,1\n", "two columns give the label"),
        ("accession,covid\n1001,1\n1002,SECRET\n", "line 3: covid must be"),
        ("accession,covid\n1001,1\n1001,0\n", "lines 2 and 3 disagree"),
        ("accession,covid\n1.00123E+11,1\n", "rounded the accession"),
        ("accession,covid\n,1\n", "line 2: it has no accession number"),
        ("patient_id,date,covid\nSECRET,10/03/2026,1\n", "year first"),
        ("accession,covid\nSECRET,1\n", "no line matches"),
    ],
)
def test_a_bad_file_changes_nothing_and_its_error_quotes_no_cell(state, text, cause):
    done = take_in(state, text)
    assert done.exit_code == 1 and cause in done.output and "SECRET" not in done.output
    assert not (state / "outcomes.json").exists()


def test_dates_may_have_a_form_that_is_named(state):
    text = "mrn;sample date;pcr\nP1;09/03/2026;1\nP4;03/09/2026;1\n"
    assert take_in(state, text, "--date-format", "%d/%m/%Y").exit_code == 0
    assert outcomes(state) == [(True, True)]
    assert "line 2: the date is not of the form %d.%m.%Y" in take_in(state, text, "--date-format", "%d.%m.%Y").output


def test_outcomes_add_up_and_follow_corrections(state):
    take_in(state, CLEAN)
    bench = bench_in(state)
    bench.send(corrected(film(1), PatientID="P9"), corrected(film(2), StudyDate="20260410", PatientAge="060Y"))
    take_in(state, "accession,covid,opacity\n1003,0,absent\n1004,,present\n")
    assert outcomes(state) == [(True, False), (False, False), (False, False), (True, True)]
    assert outcomes(state, "lung_opacity") == [(False, False), (False, True)]
    assert read_cases(state / "outcomes.json")[0].month == "2026-04"


answers = st.tuples(st.integers(0, 5), st.booleans(), st.floats(0, 1))


@given(st.lists(answers, min_size=1, max_size=20))
def test_the_bridge_and_the_audit_work_out_the_same_figures(drawn):
    cases = [
        Case("r", "2026-03", "covid", who, positive, chance, chance > 0.3, False) for who, positive, chance in drawn
    ]
    ours, (theirs, _) = Figures.of(Group("r", "covid", "2026-03"), cases), live_figures(cases)
    for name in ("sensitivity", "specificity", "calibration_error"):
        assert (theirs[name] and theirs[name]["value"]) == pytest.approx(getattr(ours, name), abs=1e-5)
