"""What the bridge sends for a study, a late film, a correction and a study that comes again."""

import time
from datetime import date, timedelta

import hl7
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lungate_gateway.pacs import resending
from lungate_gateway.pacs.drops import DropLog
from tests.kit.bench import PACS, Bench, corrected, exposure
from tests.kit.pacs import checked, film_of, items, observed, predecessors, referenced, summary

RESULT = ["report", "picture", "outline"]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def sent(bench):
    """The DICOM objects that have gone out since the last look, by kind, and the messages."""
    objects = bench.pacs.take()
    assert len(dict(objects)) == len(objects)
    return dict(objects), [checked(text) for _, text in bench.worklist.take()]


def rejected(note):
    return note.ConceptNameCodeSequence[0].CodeValue, set(referenced(note.CurrentRequestedProcedureEvidenceSequence))


def days_ago(days):
    return f"{date.today() - timedelta(days):%Y%m%d}"


def test_a_study_gets_one_result_and_every_film_a_note(bench):
    derived = exposure(4, "4 4", ImageType=["DERIVED", "SECONDARY"])
    bench.send(exposure(1, "1 0"), exposure(2, "lateral"), exposure(3), derived)
    objects, (message,) = sent(bench)
    assert list(objects) == RESULT and film_of(objects["report"]) == "1.2.3"
    assert "One of 4 films was used, because it is the latest exposure." in items(objects["report"])["121106"]
    assert (message["OBR.F25"], observed(message)["EXTENT"]) == ("P", "3")
    (study,) = bench.rows()
    assert [film["note"] for film in study["films"]] == ["repeated", "not_frontal", "used", "derived"]


def test_a_study_waits_until_it_has_settled(tmp_path, monkeypatch):
    bench, start = Bench(tmp_path, settle_seconds=10), time.time()
    for seconds, film in ((0, exposure(1, "lateral")), (8, exposure(2)), (16, None)):
        monkeypatch.setattr(time, "time", lambda seconds=seconds: start + seconds)
        assert not film or bench.store(film) == 0
        assert not bench.worker.step()
    monkeypatch.setattr(time, "time", lambda: start + 18)
    bench.work()
    assert film_of(sent(bench)[0]["report"]) == "1.2.2"


def test_a_correction_that_comes_during_the_screening_is_not_missed(bench, monkeypatch):
    film, screen = exposure(1), bench.client.screen_study

    def interrupted(*arguments, **options):
        monkeypatch.undo()
        bench.store(corrected(film, PatientAge="003Y"))
        return screen(*arguments, **options)

    monkeypatch.setattr(bench.client, "screen_study", interrupted)
    bench.send(film)
    assert summary(sent(bench)[0]["report"]).startswith("Indeterminate")


@pytest.mark.parametrize("first", [exposure(1, "lateral"), exposure(1), exposure(3, ImageType="DERIVED")])
def test_a_late_film_that_wins_gives_a_report_that_names_its_predecessor(bench, first):
    bench.send(first)
    before, _ = sent(bench)
    bench.send(exposure(2, "3 3"))
    after, (message,) = sent(bench)
    assert (film_of(after["report"]), predecessors(after["report"])) == ("1.2.2", [before["report"].SOPInstanceUID])
    assert after["picture"].SeriesDescription.startswith("Corrected: Severe opacity")
    assert (message["OBR.F25"], message["TQ1.F9"]) == ("C", "S")
    pictures = {made.SOPInstanceUID for kind, made in before.items() if kind != "report"}
    assert rejected(after["rejection"]) == ("113001", pictures) if pictures else "rejection" not in after


def test_a_late_film_that_loses_changes_nothing(bench):
    bench.send(exposure(2))
    sent(bench)
    for late in (exposure(1, "4 4"), exposure(3, "lateral"), exposure(4, "4 4", ImageType="DERIVED")):
        bench.send(late)
    assert sent(bench) == ({}, [])
    assert [film["note"] for film in bench.rows()[0]["films"]] == ["used", "repeated", "not_frontal", "derived"]


def test_a_corrected_age_takes_back_the_all_clear_and_shows_no_probability(bench):
    bench.send(film := exposure(1, "0 0", PatientAge="030Y"))
    before, _ = sent(bench)
    bench.send(corrected(film, PatientAge="003Y"))
    after, (message,) = sent(bench)
    assert predecessors(after["report"]) == [before["report"].SOPInstanceUID]
    assert (items(before["report"])["OPACITY"], items(after["report"])["OPACITY"]) == (["Absent"], ["Undetermined"])
    assert "%" in str(before["report"]) and "%" not in str(after["report"]) + str(message)


def test_a_corrected_accession_number_retracts_the_message_that_had_the_old_one(bench):
    bench.send(film := exposure(1))
    sent(bench)
    bench.send(corrected(film, AccessionNumber="A2"))
    objects, messages = sent(bench)
    assert objects["report"].AccessionNumber == "A2" and predecessors(objects["report"])
    assert [(each["OBR.F18"], each["OBX.F11"]) for each in messages] == [("A1", "W"), ("A2", "P")]
    assert len({each["MSH.F10"] for each in messages}) == 2


@pytest.mark.parametrize("new_uids", [False, True])
def test_a_wrong_patient_s_result_is_withdrawn_and_stays_so(bench, new_uids):
    bench.send(film := exposure(1, IssuerOfPatientID="WARD"))
    before, _ = sent(bench)
    bench.send(right := corrected(film, new_uids=new_uids, PatientID="P2", PatientName="Right^Patient"))
    objects = bench.pacs.take()
    wrong, ours = ({kind: made for kind, made in objects if made.PatientID == who} for who in ("P1", "P2"))
    assert (list(wrong), list(ours)) == (["rejection", "report"], RESULT)
    assert rejected(wrong["rejection"]) == ("113037", {made.SOPInstanceUID for made in before.values()})
    assert items(wrong["report"])["RESULT"] == ["Withdrawn"] and "Right" not in str(wrong)
    assert (wrong["report"].StudyInstanceUID, wrong["report"].IssuerOfPatientID) == ("1.3.1", "WARD")
    assert predecessors(wrong["report"]) == predecessors(ours["report"]) == [before["report"].SOPInstanceUID]
    assert [(each["PID.F3"], each["OBX.F11"]) for each in sent(bench)[1]] == [("P1", "W"), ("P2", "P")]

    bench.send(film, right, *before.values(), *(made for _, made in objects))  # from a PACS that keeps everything
    assert sent(bench) == ({}, [])
    assert "outdated" in {drop["reason_code"] for drop in DropLog.read(bench.settings.state)}


def test_a_result_that_has_not_left_yet_never_goes_to_the_wrong_patient(bench):
    for peer in bench.peers.values():
        peer.go_down()
    bench.send(film := exposure(1))
    bench.send(corrected(film, PatientID="P2"))
    bench.pacs.failures = bench.worklist.failures = {}
    bench.work()
    reports = {made.PatientID: items(made)["RESULT"] for kind, made in bench.pacs.take() if kind == "report"}
    assert reports == {"P1": ["Withdrawn"], "P2": ["Suspected COVID-19"]}
    assert [(each["PID.F3"], each["OBX.F11"]) for each in sent(bench)[1]] == [("P1", "W"), ("P2", "P")]


def test_a_correction_can_be_undone_only_by_its_sender(bench):
    film = exposure(1, PatientAge="030Y")
    bench.send(film, caller="MODALITY")
    bench.send(corrected(film, PatientAge="003Y"))
    bench.send(film, caller="MODALITY")
    assert bench.rows()[0]["result"]["decision"] == "indeterminate"
    bench.send(film)
    assert bench.rows()[0]["result"]["decision"] == "suspected"


def test_an_anonymised_copy_withdraws_nothing(bench):
    bench.send(film := exposure(1))
    bench.send(corrected(film, new_uids=True, PatientID="TEACHING", PatientIdentityRemoved="YES"))
    assert [[result["withdrawal"] for result in study["results"]] for study in bench.rows()] == [[False], [False]]


def test_a_study_is_compared_with_the_same_patient_s_last_one(bench):
    def change(seed, shows, day, **tags):
        bench.send(exposure(seed, shows, StudyInstanceUID=f"1.3.{seed}", StudyDate=days_ago(day), **tags))
        return bench.rows()[-1]["results"][-1]["change"]

    assert change(1, "1 0", 6) is None
    assert change(2, "lateral", 5)["reason_code"] == "not_screened"
    assert change(3, "4 4", 4, PatientID="P2") is None
    assert change(4, "4 4", 4, PatientName="Another^Person") is None
    bench.pacs.take(), bench.worklist.take()
    assert change(5, "2 2", 1)["previous_study_uid"] == "1.3.1"
    objects, (message,) = sent(bench)
    found = items(objects["report"])
    assert (found["111049"], found["PREVIOUS_EXTENT"], found["EXTENT_CHANGE"]) == (["Increase in size"], [1], [3])
    assert objects["report"].SeriesDescription == "Moderate opacity in both lungs, worse (research)"
    assert observed(message)["55112-7"].endswith("Worse than in the previous study.")
    assert change(6, "1 0.5", 3)["direction"] == "unchanged"  # it came late, and a later study is not its previous one
    for file in bench.settings.state.iterdir():
        assert not any(text in file.read_bytes() for text in (b"Test^Patient", b"Another", b'"P1"', b'"A1"'))


@pytest.mark.parametrize(
    ("correction", "is_void"),
    [({"PatientID": "P2"}, True), ({"PatientAge": "003Y"}, True), ({"ViewPosition": "AP"}, False)],
)
def test_a_comparison_goes_when_the_result_behind_it_does(bench, correction, is_void):
    bench.send(first := exposure(1, "1 0", StudyDate=days_ago(1)))
    sent(bench)
    bench.send(second := exposure(2, "3 3", StudyInstanceUID="1.3.2", AccessionNumber="A2"))
    before, _ = sent(bench)
    assert "Worse" in summary(before["report"])
    bench.send(corrected(first, **correction))
    after = {kind: made for kind, made in bench.pacs.take() if made.StudyInstanceUID == "1.3.2"}
    told = [message for message in sent(bench)[1] if message["OBR.F18"] == "A2"]
    assert (list(after), len(told)) == ((["rejection", "report"], 1) if is_void else ([], 0))
    if is_void:
        assert predecessors(after["report"]) == [before["report"].SOPInstanceUID]
        assert summary(after["report"]) == told[0]["OBX.F5"] == summary(before["report"]).partition(" Worse")[0]
        assert "111049" not in items(after["report"]) and items(after["report"])["EXTENT"] == [6]
        bench.send(second, after["report"])
        assert list(sent(bench)[0]) == ["picture", "outline"]


def test_a_study_that_comes_again_gets_what_the_pacs_lacks_and_starts_no_loop(bench, monkeypatch):
    film = exposure(1)
    bench.send(film)
    first = dict(bench.pacs.received)
    objects, _ = sent(bench)
    bench.send(film, *objects.values())
    assert sent(bench) == ({}, [])
    bench.send(film, objects["report"])
    assert dict(bench.pacs.received) == {kind: first[kind] for kind in ("picture", "outline")}
    sent(bench)
    bench.send(film)  # as a PACS would that answers each result by forwarding the films alone
    assert sent(bench) == ({}, [])

    monkeypatch.setattr(resending, "_QUIET_SECONDS", 0)
    bench.client.release = "newer"  # which cannot draw the earlier one's pictures
    bench.send(film)
    assert (bench.pacs.received, bench.worklist.received) == ([("report", first["report"])], [])


def test_a_destination_that_is_named_later_gets_the_result_when_the_study_comes_again(tmp_path):
    new, old = exposure(1), exposure(2, StudyInstanceUID="1.3.2", StudyDate=days_ago(30), AccessionNumber="A2")
    Bench(tmp_path, destination="", hl7="", max_study_days=0).send(new, old)
    bench = Bench(tmp_path, hl7="")
    bench.send(new, old)
    objects = bench.pacs.take()
    assert [kind for kind, _ in objects] == 2 * RESULT and not any(predecessors(made) for _, made in objects)
    bench = Bench(tmp_path)
    bench.send(new, old, *(made for _, made in objects))
    objects, messages = sent(bench)
    assert (objects, [each["OBR.F18"] for each in messages]) == ({}, ["A1"])


def test_each_destination_gets_the_objects_that_it_was_given(tmp_path):
    viewer = "VIEWER@127.0.0.1:105"
    bench = Bench(tmp_path, destination=f"{PACS}=report+outline,{viewer}=picture")
    bench.pacs.go_down()
    bench.send(exposure(1), exposure(2, "lateral", StudyInstanceUID="1.3.2"))
    assert [made.SeriesDescription[:12] for _, made in bench.peers[viewer].take()] == ["Moderate opa", "Not screened"]
    bench.pacs.failures = {}
    bench.work()
    assert sorted(kind for kind, _ in bench.pacs.take()) == ["outline", "report", "report"]


versions = st.tuples(st.integers(1, 3), st.sampled_from(["P1", "P2"]), st.sampled_from(["030Y", "003Y"]))


@settings(max_examples=10)
@given(batches=st.lists(st.tuples(st.lists(versions, min_size=1, max_size=3), st.booleans()), min_size=2, max_size=4))
def test_after_any_run_of_corrections_the_worklist_holds_what_the_bridge_does(tmp_path_factory, batches):
    bench = Bench(tmp_path_factory.mktemp("state"), destination=f"{PACS}=report+rejection")
    for films, is_down in batches:
        for peer in bench.peers.values():
            peer.go_down() if is_down else peer.failures.clear()
        shows = {1: "1 0", 2: "3 3", 3: "lateral"}
        bench.send(*(exposure(seed, shows[seed], PatientID=who, PatientAge=age) for seed, who, age in films))
    bench.pacs.failures = bench.worklist.failures = {}
    bench.work()

    last_told = {each["PID.F3"]: each["OBX.F5"] for each in (hl7.parse(text) for _, text in bench.worklist.take())}
    last_report = {made.PatientID: summary(made) for kind, made in bench.pacs.take() if kind == "report"}
    standing = [study for study in bench.rows() if study["result"]]
    assert last_told == last_report
    assert sorted(words for words in last_told.values() if not words.startswith("Withdrawn")) == sorted(
        study["results"][-1]["summary"] for study in standing
    )
    for study in standing:
        assert any(film["state"] == "done" and film["instance_uid"] == study["instance_uid"] for film in study["films"])
    with bench.queue.transaction() as db:
        assert not db.execute("SELECT 1 FROM files UNION SELECT 1 FROM outgoing").fetchall()
