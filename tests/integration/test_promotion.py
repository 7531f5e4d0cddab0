"""What may take the live release's place, and commands that meet each other or are killed."""

import fcntl
import json
import sys

import pytest

from lungate.errors import ReleaseError
from lungate.releases import deployment_log, promotion, pruning, publishing
from lungate.releases.guards import objections
from lungate.releases.publishing import publish
from lungate.releases.repository import Repository
from tests.kit import films
from tests.kit.processes import ROOT, Process, lungate


def copy(site, name, **changes):
    return publish(site, site.release().derived(name, **changes), site)


def refused_as_live_and_as_canary(site, name, words):
    before = site.deployment()
    with pytest.raises(ReleaseError, match=words):
        promotion.promote(site, name)
    with pytest.raises(ReleaseError, match=words):
        promotion.start_canary(site, name, 0.1)
    return site.deployment() == before


def test_a_release_for_another_disease_needs_force_and_then_ends_the_old_canary(site):
    first = site.release().name
    publish(site, films.with_class_head(site.release(), "other", target="other", lookalike=""), site)
    assert refused_as_live_and_as_canary(site, "other", f"screens for other, and {first} for COVID-19")
    promotion.start_canary(site, copy(site, "twin").name, 0.1)
    assert promotion.promote(site, "other", force=True).roles == {"live": "other"}


def test_a_release_whose_own_auc_is_poor_is_refused(site):
    copy(site, "weak", quality=site.release().quality | {"auc": 0.55})
    assert refused_as_live_and_as_canary(site, "weak", "AUC is only 0.55")
    assert promotion.start_shadow(site, "weak").shadow == "weak"


@pytest.fixture
def labelled(data, tmp_path):
    """Half of them have COVID, and the starter learned from none."""
    adults = [row for row in films.rows(data) if row["age_group"] != "child"]
    rows = [row for label in ("covid", "normal") for row in [each for each in adults if each["label"] == label][:55]]
    return films.write_manifest(tmp_path / "site.csv", [row | {"split": "train"} for row in rows])


def test_a_candidate_that_is_worse_on_the_sites_films_is_refused(site, labelled):
    publish(site, films.with_class_head(site.release(), "deaf", threshold=0.999), site)
    done = lungate("release", "promote", "deaf", "--data", labelled, "--repository", site.root, ok=False)
    assert "worse in sensitivity" in done.stderr
    assert site.release().name != "deaf"


def test_a_sites_prevalence_stays_unless_another_is_asked_for(site, labelled):
    def calibrate(name, *options):
        lungate("calibrate", "--repository", site.root, "--name", name, *options)
        return site.release(name).calibrations["covid"].prevalence

    first = site.release().name
    calibrate("rare", "--prevalence", 0.01)
    promotion.promote(site, "rare")
    assert calibrate("refitted", "--data", labelled) == 0.01
    assert calibrate("sampled", "--data", labelled, "--prevalence", "sample") == 0.5
    calibrate("from-the-first", "--data", labelled, "--release", first)
    assert refused_as_live_and_as_canary(site, "from-the-first", "prevalence of 0.01 would be lost")
    assert promotion.promote(site, "refitted").live == "refitted"
    assert refused_as_live_and_as_canary(site, "rare", "own calibration would be lost")


def test_a_format_1_release_that_lost_its_sites_prevalence_is_refused(site):
    manifest = json.loads((ROOT / "tests/stored/release-1.release.json").read_text())
    assert manifest["format"] == 1
    lost = manifest | {"name": "lost", "site_fitted": ["calibration", "prevalence", "reference"]}
    site.manifest_file("lost").write_text(json.dumps(lost))
    lungate("calibrate", "--repository", site.root, "--name", "rare", "--prevalence", 0.01)
    promotion.promote(site, "rare")
    assert "prevalence of 0.01 would be lost" in " ".join(objections(site.release(), site.release("lost")))


def test_a_rollback_during_a_promotions_checks_acts_at_once_and_stops_the_promotion(site):
    good = site.release().name
    promotion.promote(site, copy(site, "bad").name)
    copy(site, "next")

    def compare(live, candidate):
        lungate("release", "rollback", "--repository", site.root)
        return []

    with pytest.raises(ReleaseError, match=f"another command made {good} live"):
        promotion.promote(site, "next", compare=compare)
    assert site.deployment().live == good


def test_a_command_that_must_wait_says_so(site):
    promotion.promote(site, copy(site, "second").name)
    with (site.root / ".lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with Process(sys.executable, "-m", "lungate", "release", "rollback", "--repository", site.root) as rollback:
            rollback.wait_for(lambda: "Waiting for another command" in rollback.log)
            fcntl.flock(lock, fcntl.LOCK_UN)
            assert rollback.process.wait(30) == 0


def test_a_rollback_after_a_prune_changes_the_release_or_fails(site):
    first = site.release().name
    for name in ("second", "third"):
        copy(site, name)
    for name in ("second", "third", "second"):
        promotion.promote(site, name)
    pruning.prune(site, ["third"])
    assert promotion.roll_back(site).live == first
    promotion.promote(site, "second")
    promotion.promote(site, first)
    pruning.prune(site, ["second"])
    with pytest.raises(ReleaseError, match="no earlier release"):
        promotion.roll_back(site)


@pytest.mark.parametrize("writes_before_the_kill", [0, 1, 2, 3, 15, 16, 17])
def test_a_killed_init_is_finished_by_running_it_again(tmp_path, monkeypatch, writes_before_the_kill):
    repository, write, done = Repository(tmp_path / "site"), publishing.write_atomically, []

    def dying(*arguments):
        if len(done) == writes_before_the_kill:
            raise KeyboardInterrupt
        done.append(write(*arguments))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(publishing, "write_atomically", dying)
        patch.setattr(deployment_log, "write_atomically", dying)
        promotion.initialise(repository)
    assert "live: starter" in lungate("release", "init", repository.root).stdout
    publishing.verify(repository, repository.release())
    assert [change.action for change in deployment_log.changes(repository)] == ["promote"]


def test_a_new_version_changes_no_other_file_in_its_models_folder(site, tmp_path):
    """Triton would reload the live version too."""
    folder = site.root / site.release().models[1].name

    def others():
        return {file: file.stat().st_mtime_ns for file in folder.iterdir() if file.name != "2"}

    before = others()
    assert films.add_release(site, "second", tmp_path).models[1].version == 2
    assert others() == before
