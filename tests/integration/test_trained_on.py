"""Films that a release learned from are known by their pixels, whatever they are called."""

import json
import shutil

import cv2
import pytest

from lungate.releases.publishing import publish
from tests.kit import films
from tests.kit.processes import lungate


def some(data, split, count):
    """Adults' films, half with COVID and half normal, each of another patient."""
    chosen = []
    for label in ("covid", "normal"):
        rows = [row for row in films.rows(data, split) if row["label"] == label and row["age_group"] != "child"]
        chosen += list({row["patient"]: row for row in rows}.values())[: count // 2]
    return chosen


def bare(rows, *more):
    return [{name: row[name] for name in ("path", "label", *more)} for row in rows]


def evaluate(folder, rows, *options):
    manifest = films.write_manifest(folder / "films.csv", rows)
    return json.loads(lungate("evaluate", "--data", manifest, "--json", *options).stdout)


def test_every_new_film_of_a_bare_manifest_is_measured(data, tmp_path):
    found = evaluate(tmp_path, bare(some(data, "test", 30)))
    assert (found["all"]["films"], found["left_out"]["trained_on"]) == (30, 0)


def test_training_films_are_left_out_under_any_name_and_size_with_their_patients(data, tmp_path):
    trained, new = some(data, "train", 10) + some(data, "validation", 4), some(data, "test", 12)
    for number, row in enumerate(trained):
        cv2.imwrite(path := str(tmp_path / f"{number}.png"), cv2.resize(films.pixels(row), (600, 500)))
        row |= {"path": path, "patient": f"renamed {number}"}
    new[0]["patient"] = "renamed 0"
    rows = [row | {"source": "elsewhere", "split": "test"} for row in bare(trained + new, "patient")]
    manifest = films.write_manifest(tmp_path / "films.csv", rows)
    printed = lungate("audit", "--data", manifest, "--out", tmp_path / "audit.html").stdout
    found = json.loads((tmp_path / "audit.json").read_text())
    assert (found["all"]["films"], found["left_out"]) == (11, {"trained_on": 14, "same_patient": 1})
    assert found["shortcuts"]["shared_between_splits"]["verdict"] == "fail"
    assert "Left out 14 films as trained on" in printed
    assert "Left out 14 films as trained on" in (tmp_path / "audit.html").read_text()


def test_calibration_leaves_out_the_networks_films_and_then_counts_its_own_as_trained_on(data, site, tmp_path):
    trained, new = some(data, "train", 50), some(data, "test", 44)
    options = ["--repository", site.root, "--name", "ours"]
    only_trained = films.write_manifest(tmp_path / "trained.csv", trained)
    assert "at least 20 patients" in lungate("calibrate", "--data", only_trained, *options, ok=False).stderr

    manifest = films.write_manifest(tmp_path / "both.csv", [row | {"split": "train"} for row in trained + new])
    printed = lungate("calibrate", "--data", manifest, *options).stdout
    assert "Left out 50 films as trained on" in printed
    assert "Cross-validated on 44 films" in printed
    for command in (["evaluate", "--release", "ours"], ["release", "promote", "ours"]):
        done = lungate(*command, "--data", manifest, "--repository", site.root, ok=False)
        assert "no film is left to measure" in done.stderr
        assert "Left out 94 films as trained on" in done.stderr


def test_a_release_with_no_record_is_measured_on_the_test_split_and_says_why(data, site, tmp_path):
    publish(site, site.release().derived("unrecorded", fingerprints=None), site)
    rows = [
        row | {"split": "test" if number % 3 == 0 else "train"} for number, row in enumerate(some(data, "test", 12))
    ]
    options = ["--repository", site.root, "--release", "unrecorded"]
    found = evaluate(tmp_path, rows, *options)
    assert (found["all"]["films"], "--split all" in found["split"]) == (4, True)
    assert evaluate(tmp_path, rows, *options, "--split", "all")["all"]["films"] == 12


def test_compare_gives_the_figures_that_evaluate_gives(data, site, tmp_path):
    """Some positives get no score, and have no place in either command's AUC."""
    rows = bare(some(data, "test", 24))
    for number, hand in enumerate(sorted((data / "not_frontal/hand").iterdir())[:4]):
        rows.append({"path": shutil.copy(hand, tmp_path / f"hand{number}{hand.suffix}"), "label": "covid"})
    found = evaluate(tmp_path, rows)["all"]
    live = site.release().name
    printed = lungate("release", "compare", live, "--data", tmp_path / "films.csv", "--repository", site.root).stdout
    compared = {line.split()[0]: float(line.split()[1]) for line in printed.splitlines() if "a change of" in line}
    assert found["not_screened"] == 4
    for figure in ("auc", "sensitivity", "balanced_accuracy"):
        assert compared[figure] == pytest.approx(found[figure]["value"], abs=0.001)
