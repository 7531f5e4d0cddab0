"""The starter release's answers."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungate.imaging.decode import decode
from lungate.pipeline.gate import POSES
from lungate.pipeline.lungs import clean_mask
from lungate.results.film import PictureKind, Request
from lungate.results.reasons import Outcome, Refusal
from lungate.results.scores import Decision
from lungate_training.data.films import load_films
from lungate_training.evaluation.measure import gate_figures, measure
from tests.kit import films, forms


def picture(png):
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED)


def test_a_chest_film_gets_every_score_and_the_same_ones_each_time(screen, film):
    scores = screen(film).scores
    assert set(scores.probabilities) == {"covid", "normal", "other", "pneumonia"}
    assert sum(scores.probabilities.values()) == pytest.approx(1)
    assert len(scores.members) >= 2
    assert set(scores.anomaly_scores) == {"normal", "pneumonia"}
    assert "cannot tell COVID-19 from other pneumonia" in scores.limits[0]
    assert scores.covid_probability <= scores.findings["lung_opacity"].probability + 1e-6
    assert screen(film).scores == scores


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_one_film_in_every_form_gets_one_answer(screen):
    """benchmarks/forms.py does this for 50 films."""
    film = forms.sample((1100, 1040))
    plain = screen(forms.dicom(film)).scores.probability
    for written, allowed in ((forms.LOSSLESS, 0.02), (forms.LOSSY, 0.05)):
        gaps = {name: abs(screen(write(film)).scores.probability - plain) for name, write in written.items()}
        assert max(gaps.values()) <= allowed, gaps


@pytest.mark.parametrize("pose", POSES[1:], ids=str)
def test_a_turned_or_negative_film_is_put_right_with_a_warning(screen, pose):
    upright = forms.sample()
    plain, posed = (
        screen(forms.png(np.rint(4095 * pixels).astype(np.uint16)), pictures=(PictureKind.MASK,))
        for pixels in (upright / 4095, pose.apply(upright / 4095))
    )
    assert list(posed.notices) == pose.notices() != []
    assert posed.scores.probability == pytest.approx(plain.scores.probability, abs=0.005)
    masks = [picture(result.pictures[PictureKind.MASK]) for result in (plain, posed)]
    assert np.mean(np.rot90(masks[0], pose.turns) == masks[1]) > 0.995


def test_pictures_cover_the_whole_film_in_its_proportions(screen):
    plain, framed = (
        screen(forms.dicom(pixels), pictures=tuple(PictureKind))
        for pixels in (forms.sample(), forms.bordered(forms.sample(), 0))
    )
    assert {picture(png).shape[:2] for png in framed.pictures.values()} == {forms.bordered(forms.sample(), 0).shape}
    expected = forms.bordered(picture(plain.pictures[PictureKind.MASK]), 0)
    assert np.mean(picture(framed.pictures[PictureKind.MASK]) == expected) > 0.998
    assert 0.2 < np.mean(picture(plain.pictures[PictureKind.MASK]) > 0) < 0.6


@pytest.mark.parametrize("turns", [0, 1])
def test_the_preview_is_the_overlay_with_nothing_drawn(screen, turns):
    pictures = screen(forms.dicom(np.rot90(forms.sample(), turns)), pictures=("overlay", "preview")).pictures
    overlay, preview = picture(pictures["overlay"]), picture(pictures["preview"])
    assert preview.shape == forms.sample().shape
    assert 0.85 < np.mean(np.atleast_3d(overlay)[..., 0] == preview) < 1


def test_a_child_is_indeterminate(screen):
    child = forms.dicom(forms.sample(), PatientAge="007Y")
    assert screen(child).scores.decision is Decision.INDETERMINATE
    assert "age" in screen(child).scores.doubts[-1]
    assert screen(child, age=40).scores.decision is Decision.INDETERMINATE


def test_classifiers_on_either_side_of_the_threshold_raise_a_doubt(pipeline, screen, film):
    between = np.mean([member.probability for member in screen(film).scores.members])
    given = pipeline.release.heads.classes.given_opacity
    both = given.model_copy(update={"weights": np.full(2, given.weights.mean())})
    strict = films.with_class_head(pipeline.release, "strict", given_opacity=both, threshold=between, disagreement=0)
    result = replace(pipeline, release=strict).examine(decode(film), Request(film))
    assert result.scores.decision is Decision.INDETERMINATE
    assert [notice.code for notice in result.notices] == ["classifiers_disagree"]
    assert result.summary == "Indeterminate for lung opacity, because the classifiers disagree."


def test_a_film_unlike_the_training_films_raises_a_doubt(pipeline, film):
    heads = pipeline.release.heads
    anomaly = heads.anomaly.model_copy(
        update={"familiarity": heads.anomaly.familiarity.model_copy(update={"limit": 0})}
    )
    strict = pipeline.release.derived("strict", heads=heads.model_copy(update={"anomaly": anomaly}))
    result = replace(pipeline, release=strict).examine(decode(film), Request(film))
    assert result.scores.decision is Decision.INDETERMINATE
    assert [notice.code for notice in result.notices] == ["unlike_training_films"]
    assert result.warnings == ()


@given(st.integers(0, 2**32 - 1), st.floats(0.3, 30))
def test_noise_gets_no_score(screen, seed, blur):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random((300, 300), np.float32), (0, 0), blur)
    assert screen(forms.png(forms.enlarge(noise, (300, 300), noise=0))).outcome is Outcome.NOT_SCREENED


def test_masks_lose_specks_and_holes():
    logits = np.full((256, 256), -9, np.float32)
    logits[60:200, 40:110] = logits[10:22, 200:212] = logits[230, 10:100] = 9
    logits[100:102, 70:72] = -9
    mask = clean_mask(logits) > 0.5
    assert mask[64:196, 44:106].all()
    assert mask.sum() == mask[60:200, 40:110].sum()


def test_real_dicom_files_are_screened_only_if_they_are_chests(data, pipeline):
    for file in (data / "dicom").glob("*.dcm"):
        try:  # by the pixels alone
            screened = pipeline.examine(decode(file.read_bytes()), Request(b"")).scores is not None
        except Refusal:
            screened = False
        assert screened == file.name.startswith("chest_"), file.name


def test_the_gate_on_pictures_that_it_never_saw(data, pipeline):
    found = gate_figures(pipeline, load_films(data / "not_frontal"))
    left_out = found["hand, a kind left out of training"]
    assert left_out["refused"] >= 0.9 * left_out["pictures"] > 20
    assert found["left_out_as_trained_on"] + found["all"]["pictures"] == 196


def test_the_starter_keeps_its_model_cards_figures(data, pipeline, tmp_path):
    manifest = films.write_manifest(tmp_path / "test.csv", films.rows(data, table="full.csv"))
    found = measure(pipeline, load_films(manifest), None)[0]
    assert found["left_out"] == {"trained_on": 0, "same_patient": 0}
    assert found["all"]["not_screened"] <= 0.01 * found["all"]["films"]
    assert found["by"]["source"]["hannover"]["not_screened"] == 0
    for source, least in {"kermany": 0.955, "montgomery": 0.97, "cohen": 0.955, "shenzhen": 0.95}.items():
        assert found["dice"][source]["dice"]["value"] >= least, source
    inside = {
        row["view"]: row["auc"]["value"]
        for row in found["inside_sources"]
        if (row["source"], *row["classes"]) == ("nih_rsna", "pneumonia", "normal")
    }
    assert inside["any"] >= 0.95
    assert inside["AP"] >= 0.92
    assert found["adults"]["calibration_error"]["value"] <= 0.05
    assert found["adults"]["indeterminate"]["value"] <= 0.15
    assert found["anomaly"]["auc"]["anomaly_score"]["value"] >= 0.75
