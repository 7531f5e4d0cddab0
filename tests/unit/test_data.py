"""Manifests, class folders, the cache and the split."""

import shutil
import stat
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungate import imaging
from lungate.imaging.fingerprints import fingerprint
from lungate.tables.problems import DataError
from lungate_training.data.cache import cache_folder
from lungate_training.data.contrasts import RULED_OUT, contrasting_sources, log_priors
from lungate_training.data.films import load_films, split_of
from lungate_training.data.labels import stray_labels
from lungate_training.data.rows import findings_in, read_rows
from lungate_training.data.training_set import training_films
from tests.kit import forms, phantoms

CLEAN = "path,label,patient,age,sex\nfilms/a.png,covid,7,45.5,F\nfilms/b.png,normal,8,,M\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "films").mkdir()
    for seed, name in enumerate("abc"):
        cv2.imwrite(str(tmp_path / f"films/{name}.png"), phantoms.chest(np.random.default_rng(seed), "normal")[0])
    return tmp_path


def manifest(folder, text):
    (folder / "manifest.csv").write_bytes(text.encode())
    return folder / "manifest.csv"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("45.5", "45,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=,\nFilms of March,,,,\n\n" + CLEAN + ",,,,\n\n",
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("films/", "films\\"),
        CLEAN.replace("path,label,patient", '"File Name", Label ,Patient ID')
        .replace("covid", "COVID-19")
        .replace(",F", ",female"),
        CLEAN.replace("8,,M", "8,N/A,M"),
        CLEAN.replace(",7,", ",7.0,").replace("45.5", "4.55E+01").replace("normal", "Normal."),
    ],
)
def test_a_manifest_as_spreadsheets_save_it(folder, text):
    def read(text):
        rows, problems = read_rows(manifest(folder, text))
        return [replace(row, where="") for row in rows], problems

    assert read(text) == read(CLEAN)
    assert [(row.label, row.age, row.sex) for row in read(text)[0]] == [("covid", 45.5, "F"), ("normal", None, "M")]


def test_bad_rows_are_reported_together_by_line(folder):
    (folder / "films/c.png").write_bytes(b"not a picture")
    bad = "films/x.png,covid,1,,\nfilms/c.png,,1,,\nfilms/c.png,covid,1,old,\nfilms/a.png,normal,9,,\n"
    bad += "films/c.png,covid,1.2E+15,,\nfilms/c.png,covid,1,,\n"
    with pytest.raises(DataError) as error:
        load_films(manifest(folder, CLEAN + bad))
    causes = ["is no file", "label is missing", "no number", "already on line 2", "rounded", "not DICOM, PNG or JPEG"]
    for number, (line, cause) in enumerate(zip(str(error.value).splitlines()[1:], causes, strict=True), 4):
        assert line.startswith(f"  line {number}: ")
        assert cause in line


@pytest.mark.parametrize("column", ["label", "source", "view", "patient", "age", "split", "mask"])
@pytest.mark.parametrize("code", ["\x1b[2J", "\x9b2J", "\u202e"])
def test_a_manifests_escape_codes_are_refused_and_never_shown(folder, column, code):
    cells = {"path": "films/a.png", "label": "covid", column: f"a{code}b"}
    with pytest.raises(DataError, match=f"line 2: the {column} holds a control character") as error:
        load_films(manifest(folder, f"{','.join(cells)}\n{','.join(cells.values())}\n"))
    assert code not in str(error.value)


def test_a_folders_escape_codes_are_refused_and_never_shown(folder):
    (folder / "films").rename(folder / "covid\x1b[2J")
    with pytest.raises(DataError, match=r"covid\?\[2J/a.png: the name holds a control character"):
        load_films(folder)


def test_findings_are_read_whatever_their_spelling_and_need_no_label(folder):
    text = "path,Pleural Effusion,EDEMA,age,note\nfilms/a.png,1.0,No,1,x\nfilms/b.png,,TRUE,0,1\n"
    films = load_films(manifest(folder, text), findings=["pleural_effusion", "Edema", "mass"])
    assert [film.findings for film in films] == [{"pleural_effusion": True, "Edema": False}, {"Edema": True}]
    assert [film.label for film in films] == ["", ""]
    assert findings_in(folder / "manifest.csv") == ("pleural_effusion", "edema")
    with pytest.raises(DataError, match="no column is called 'label' or 'mass'"):
        load_films(folder / "manifest.csv", findings=["mass"])
    with pytest.raises(DataError, match="line 2: note is 'x', and must be 1 or 0"):
        load_films(folder / "manifest.csv", findings=["note"])


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[:999], lambda old: old[:999] + bytes(len(old) - 999)]
)
def test_a_damaged_cache_entry_is_made_again(folder, damage):
    film = load_films(manifest(folder, CLEAN))[0]
    before = film.image([(300, 300)])
    for entry in film.entry.parent.glob(f"{film.entry.stem}.*"):
        entry.write_bytes(damage(entry.read_bytes()))
    assert load_films(folder / "manifest.csv")[0] == film
    after = film.image([(300, 300)])
    assert np.array_equal(after.pixels, before.pixels)
    assert np.array_equal(after.resized[300, 300], before.resized[300, 300])


def test_a_cache_entry_does_not_outlive_a_change_of_the_decoder(folder, monkeypatch):
    copy = shutil.copytree(Path(imaging.__file__).parent, folder / "imaging")
    monkeypatch.setattr(imaging, "__file__", str(copy / "__init__.py"))
    before = load_films(manifest(folder, CLEAN))[0]
    assert before.fingerprint == fingerprint(before.image().pixels)
    (copy / "tags.py").write_text("# It reads another tag.")
    assert load_films(folder / "manifest.csv")[0].entry != before.entry


def test_a_patient_may_not_be_in_two_splits(folder):
    with pytest.raises(DataError, match="line 3: its patient is in the train split on line 2"):
        load_films(
            manifest(folder, "path,label,patient,split\nfilms/a.png,covid,007,train\nfilms/b.png,covid,7,test\n")
        )


def test_class_folders_take_the_patient_from_the_dicom_and_cache_privately(tmp_path):
    for label, name in (("Normal", "1"), ("mpox", "1"), ("mpox", "2")):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / name).write_bytes(forms.dicom(forms.sample(), PatientID=f"P{name}", PatientAge="009Y"))
    films = load_films(tmp_path)
    assert [(film.label, film.patient, film.child) for film in films] == [
        ("normal", "P1", True),
        ("mpox", "P1", True),
        ("mpox", "P2", True),
    ]
    assert stat.S_IMODE(cache_folder().stat().st_mode) == 0o700
    assert {stat.S_IMODE(film.entry.stat().st_mode) for film in films} == {0o600}
    written = [film.entry.stat().st_mtime_ns for film in films]
    (tmp_path / "mpox/2").write_bytes(forms.dicom(forms.sample(), PatientID="P3"))
    again = load_films(tmp_path)
    assert [film.entry.stat().st_mtime_ns for film in again[:2]] == written[:2]
    assert again[2].patient == "P3"


def test_the_split_is_fixed_for_good():
    """Stored checkpoints were trained by it: a change would put their training patients in the test split."""
    assert "".join(split_of(f"p{number}")[:2] for number in range(12)) == "trtetrtrtrtrtrtrtrtrtrtr"
    splits = [split_of(f"patient {number}") for number in range(4000)]
    assert [splits.count(name) / 4000 for name in ("train", "validation", "test")] == pytest.approx(
        [0.7, 0.15, 0.15], abs=0.02
    )


@given(st.integers(1, 10**9))
def test_a_spreadsheet_cannot_move_a_patient(number):
    assert split_of(f"00{number}") == split_of(str(number))


def test_a_film_of_an_unknown_patient_is_never_tested_on_and_copies_are_not_trained_on(folder):
    (folder / "films/a.png").write_bytes(forms.png(forms.sample()))
    (folder / "films/b.png").write_bytes(forms.pillow(forms.eight_bit(forms.sample((300, 280))) // 2, "JPEG"))
    films = load_films(
        manifest(
            folder, "path,label,patient,split\nfilms/a.png,covid,1,test\nfilms/b.png,covid,,\nfilms/c.png,covid,,\n"
        )
    )
    assert [film.split for film in films] == ["test", "train", "train"]
    assert training_films(films) == films[2:]


def test_only_contrasts_inside_a_source_are_learned(folder):
    one = load_films(manifest(folder, CLEAN))[0]
    kinds = [("a", "covid", "AP")] * 5 + [("b", "normal", "PA")] * 90 + [("b", "pneumonia", "AP")] * 90
    films = [replace(one, source=source, label=label, view=view) for source, label, view in kinds]
    assert contrasting_sources(films) == {"b"}
    priors = log_priors(films[5:], np.eye(3)[[1] * 90 + [2] * 90])
    assert (priors[:, 0] == RULED_OUT).all()
    assert np.exp(priors[0, 1:]) == pytest.approx([92.5 / 95, 2.5 / 95])  # the view already gives the label away


def strays_beside(folder, label, patients):
    one = load_films(manifest(folder, CLEAN))[0]
    labels = ["covid", "normal", "typical", "grade_1", "influenza_a"] * 60 + [label] * patients
    return stray_labels([replace(one, label=label, patient=str(at)) for at, label in enumerate(labels)])


@pytest.mark.parametrize("label", ["pcr_pending", "tbd", "test", "covd", "covdi", "covid?", "nromal", "normals"])
def test_placeholders_and_misspellings_are_stray_however_common(folder, label):
    (problem,) = strays_beside(folder, label, 50)
    assert problem.startswith(repr(label))


@pytest.mark.parametrize("label", ["mpox", "tb", "abnormal", "non_covid", "atypical", "grade_2", "influenza_b"])
def test_other_labels_are_stray_only_when_very_rare(folder, label):
    assert strays_beside(folder, label, 5) == []
    assert "too few training patients" in strays_beside(folder, label, 4)[0]
