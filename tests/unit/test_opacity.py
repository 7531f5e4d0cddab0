"""Lung opacity: its labels, its extent and zones, their words, the overlay, and their figures."""

import csv
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from lungate import wire
from lungate.imaging.image import SIZE, GreyImage
from lungate.pipeline.gate import Pose
from lungate.pipeline.lungs import Lungs
from lungate.pipeline.networks import Tensor
from lungate.pipeline.opacity import lung_map, opaque_region
from lungate.pipeline.overlays import draw
from lungate.pipeline.scoring import score
from lungate.releases.calibration import Calibration
from lungate.releases.fusion import ClassHead, Fusion
from lungate.releases.manifest import Heads, Release
from lungate.releases.model import Input, ModelFile, Output
from lungate.results import wording
from lungate.results.extent import LEVELS, OPACITY, SIDES
from lungate.results.film import PictureKind
from lungate.results.notices import NoticeCode
from lungate.results.reasons import Reason
from lungate_export.fitting.limits import limits
from lungate_training.data import public_opacity
from lungate_training.data.augment import affine
from lungate_training.data.films import Film
from lungate_training.data.opacity import Box, OpacityLabels
from lungate_training.data.rows import findings_in, read_rows
from lungate_training.evaluation.cases import Case, Screening
from lungate_training.evaluation.opacity import opacity_figures
from lungate_training.models.opacity.batches import Example

HEADER = "path,lung_opacity,right_extent,left_extent,total_extent,opacity_boxes"
CLASSES = ("covid", "pneumonia")
OUTPUTS = {
    "masks": Output(role="lung_masks"),
    "gate": Output(role="gate"),
    "classes": Output(role="class_logits", labels=CLASSES),
    "finding": Output(role="finding_logits", labels=(OPACITY,)),
    "map": Output(role="opacity_map"),
    "extent": Output(role="extent"),
}
READS = Input(reads="lung_box", size=(32, 32), normalisation="tanh")
MODEL = ModelFile(name="all", version=1, sha256="", input=READS, outputs=OUTPUTS, films={}, fingerprints=())
PLAIN = Calibration(slope=1, intercept=0, prevalence=0.1, threshold=0.5, target_sensitivity=0.9, films={})
FUSION = Fusion(weights=np.eye(2)[None], bias=np.zeros(2))
COVID = ClassHead(
    names=CLASSES, target="covid", lookalike="pneumonia", fusion=FUSION, calibration=PLAIN, disagreement=9
)
HEADS = Heads(classes=COVID, findings={OPACITY: PLAIN})
RELEASE = Release(name="r", ages=(18, 120), models=[MODEL], heads=HEADS, fingerprints=())

MASK = np.zeros((SIZE, SIZE), np.float32)
MASK[40:200, 30:110] = MASK[40:200, 146:226] = 1
LUNGS = Lungs(GreyImage(MASK, (512, 512), (0, 0, 1, 1)), Pose(), 0.7 - 0.5 * MASK, MASK, np.empty(0), np.empty(0))
LOW = np.linspace(-3, 3, 8, dtype=np.float32)[None, :, None].repeat(8, 2)  # most opaque at the bases


def tensors(extent, *, present=True, covid=False, heat=LOW, lungs=LUNGS):
    return [
        Tensor(MODEL, "class_logits", CLASSES, np.array([3.0 if covid else -3.0, 0])),
        Tensor(MODEL, "finding_logits", (OPACITY,), np.array([3.0 if present else -3.0])),
        Tensor(MODEL, "opacity_map", (), heat, lungs),
        Tensor(MODEL, "extent", (), np.array(extent, np.float32)),
    ]


def read(folder, row):
    (folder / "a.png").touch()
    (folder / "films.csv").write_text(f"{HEADER}\na.png,{row}\n")
    return read_rows(folder / "films.csv", [OPACITY])


def test_a_manifest_carries_extents_and_boxes_which_are_no_findings(tmp_path):
    (row,), _ = read(tmp_path, '1,"1,5",0,,0.1 0.2 0.3 0.4; .5 .5 .5 .5')
    assert row.opacity == OpacityLabels(1.5, 0, 1.5, (Box(0.1, 0.2, 0.3, 0.4), Box(0.5, 0.5, 0.5, 0.5)))
    assert findings_in(tmp_path / "films.csv") == (OPACITY,)


def test_an_extent_is_read_as_any_other_number_is(tmp_path):
    (row,), _ = read(tmp_path, "1,1.5E+00,\uff12,,")
    assert (row.opacity.right, row.opacity.left) == (1.5, 2)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("1,5,0,,", "from 0 to 4"),
        ("1,-1,0,,", "from 0 to 4"),
        ("1,,,,-0.1 0.2 0.3 0.4", "fractions"),
        ("1,,,9,", "from 0 to 8"),
        ("1,2,,,", "only one lung"),
        ("1,2,2,5,", "not the sum"),
        ("1,,,,0.1 0.2 0.3", "not four numbers"),
        ("1,,,,10 20 300 400", "not pixels"),
        ("0,1,0,,", "lung_opacity is 0"),
        ("0,,,,0.1 0.2 0.3 0.4", "lung_opacity is 0"),
    ],
)
def test_a_bad_label_is_a_bad_row(tmp_path, row, words):
    rows, (problem,) = read(tmp_path, row)
    assert not rows
    assert words in problem


@pytest.mark.parametrize("across", [1, -1])
def test_a_mirrored_example_swaps_its_extents_with_its_boxes(across):
    opaque = np.zeros((32, 32), np.float32)
    opaque[:, :16] = 1
    example = Example(opaque, opaque, opaque, opaque, np.array([4, 0])).warped(affine(32, 5, np.array([across, 1])))
    assert example.extent.tolist() == (4 * example.opaque[16, [8, 24]]).tolist() == [4, 0][::across]


def test_the_public_tables_are_joined_into_a_manifest_elsewhere(tmp_path):
    readers = [f"{side}_extent_r{reader}" for reader in (1, 2) for side in SIDES]
    sources = {"boxed": "nih_rsna", "clear": "nih_rsna", "agreed": "ralo", "disputed": "ralo", "other": "cohen"}
    tables = {
        "full": [["path", "label", "source"], *([name, "other", source] for name, source in sources.items())],
        "ralo": [["path", *readers], ["agreed", 1, 3, 2, 3], ["disputed", 0, 0, 1, 0]],
        "boxes": [["path", "finding", *"xywh"], ["boxed", "Lung Opacity", 0, 0, 1, 1], ["clear", "Mass", 0, 0, 1, 1]],
        "severity": [["path", "cohen_extent_0_8"], ["other", 2.7]],
    }
    for name, rows in tables.items():
        with (tmp_path / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    for name in sources:
        (tmp_path / name).touch()
    arguments = [str(tmp_path), str(manifest := tmp_path / "elsewhere/opacity.csv")]
    assert CliRunner().invoke(public_opacity.command, arguments).exit_code == 0
    assert [(row.findings.get(OPACITY), row.opacity) for row in read_rows(manifest, [OPACITY])[0]] == [
        (True, OpacityLabels(boxes=(Box(0, 0, 1, 1),))),
        (False, OpacityLabels()),
        (True, OpacityLabels(1.5, 3, 4.5)),
        (None, OpacityLabels(0.5, 0, 0.5)),
        (None, OpacityLabels(total=2.7)),
    ]
    assert "exists" in CliRunner().invoke(public_opacity.command, arguments).output


@given(st.floats(-2, 6), st.floats(-2, 6), st.booleans(), st.integers(0, 99))
def test_the_zones_the_extent_and_the_finding_never_contradict(right, left, present, seed):
    heat = np.random.default_rng(seed).normal(0, 4, (1, 8, 8)).astype(np.float32)
    result = score(RELEASE, tensors([right, left], present=present, heat=heat))
    extent = result.extent
    assert (extent.total > 0) == (extent.grade != "none") == present
    assert extent.total == pytest.approx(extent.right + extent.left)
    for side in SIDES:
        shares = [extent.zones[f"{side}_{level}"] for level in LEVELS]
        assert 0 <= min(shares) <= max(shares) <= 1
        assert {type(share) for share in shares} == {float}
        assert 4 * np.mean(shares) == pytest.approx(getattr(extent, side), abs=0.03)
    assert wire.result_from_wire(wire.result_to_wire(result)) == result


@pytest.mark.parametrize(
    ("extent", "words"),
    [
        ([1, 0.2], "Mild opacity in the right lower zone."),
        ([0, 0.3], "Mild opacity in the left lower zone."),
        ([1.3, 1.4], "Moderate opacity in both lower zones."),
        ([2.5, 1], "Moderate opacity in the middle and lower zones of the right lung and in the left lower zone."),
        ([4, 3.6], "Severe opacity in all zones of both lungs."),
    ],
)
def test_the_summary_leads_with_the_opacity(extent, words):
    assert score(RELEASE, tensors(extent)).summary == f"{words} COVID-19 is one of several possible causes."


def test_a_film_without_opacity_is_no_all_clear_while_it_is_flagged_or_in_doubt():
    clear = tensors([2, 2], present=False)
    assert score(RELEASE, clear).summary == "No lung opacity was found."
    assert score(RELEASE, tensors([2, 2], present=False, covid=True)).summary.endswith("still flagged for COVID-19.")
    doubted = score(RELEASE, clear, [wording.notice(NoticeCode.AGE_UNREADABLE)])
    assert doubted.summary.startswith("Indeterminate for lung opacity, because the age")


def test_the_target_leads_only_where_the_releases_figures_show_that_it_can_tell():
    good = {"lookalike_patients_beside_positives": 50, "lookalike_auc_inside_sources_low": 0.9, "lookalike_flagged": 0}
    result = score(RELEASE.model_copy(update={"quality": good}), tensors([1, 0], covid=True))
    assert result.summary == "COVID-19 suspected. Mild opacity in the right lower zone."
    assert "Extent 1.0 of 8: 1.0 in the right lung and 0.0 in the left." in wording.figures(result.scores)


def test_a_release_states_what_it_assumes_and_gives_no_extent_without_a_calibration():
    assert any("not mirrored" in limit for limit in limits(RELEASE))
    uncalibrated = RELEASE.model_copy(update={"heads": Heads(classes=COVID, findings={OPACITY: None})})
    assert score(uncalibrated, tensors([2, 2])).extent is None
    with pytest.raises(ValueError, match="together"):
        ModelFile.model_validate(dict(MODEL) | {"outputs": {"extent": OUTPUTS["extent"]}})


def overlay(turns=0, notices=()):
    pose = Pose(turns)
    lungs = replace(LUNGS, pose=pose, image=replace(LUNGS.image, pixels=pose.apply(LUNGS.pixels)))
    found = tensors([2, 0], lungs=lungs)
    pictures = draw([PictureKind.OVERLAY], RELEASE, lungs, found, score(RELEASE, found, notices).scores)
    return cv2.imdecode(np.frombuffer(pictures[PictureKind.OVERLAY], np.uint8), cv2.IMREAD_COLOR).astype(int)


@pytest.mark.parametrize("turns", [0, 1])
def test_the_overlay_is_upright_and_outlines_the_opacity_without_covering_it(turns):
    picture = overlay(turns)[:470]  # without the legend
    rows, columns = np.nonzero(picture[..., 2] - picture[..., 0] > 150)
    assert [rows.min(), rows.max(), columns.min(), columns.max()] == pytest.approx([240, 400, 60, 220], abs=8)
    assert (picture[270:380, 80:200] == 51).all()


def test_the_mask_of_the_opacity_lies_as_the_film_was_sent():
    def mask(turns):
        lungs = replace(LUNGS, pose=Pose(turns))
        found = tensors([2, 0], lungs=lungs)
        (png,) = draw([PictureKind.OPACITY_MASK], RELEASE, lungs, found, score(RELEASE, found).scores).values()
        return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)

    assert mask(0)[270:380, 80:200].all() and not mask(0)[:, 256:].any()
    assert np.array_equal(mask(1), np.rot90(mask(0)))


@pytest.mark.parametrize(("log_odds", "decision"), [(0.1, "present"), (-0.1, "indeterminate"), (-0.9, "absent")])
@pytest.mark.parametrize("prevalence", [0.1, 0.6])
def test_an_opacity_just_under_the_threshold_is_too_close_to_call(log_odds, decision, prevalence):
    calibration = PLAIN.model_copy(update={"margin": 0.8}).at_prevalence(prevalence)
    release = RELEASE.model_copy(update={"heads": Heads(classes=COVID, findings={OPACITY: calibration})})
    found = [
        replace(each, values=np.array([log_odds])) if each.role == "finding_logits" else each
        for each in tensors([1, 0])
    ]
    assert score(release, found).findings[OPACITY].decision == decision


def test_a_lung_in_which_the_map_shows_nothing_is_clear_if_the_other_is_not():
    nothing = np.full((1, 8, 8), -4, np.float32)
    right_only = np.where(np.arange(8) < 3, 3, nothing).astype(np.float32)
    extent = score(RELEASE, tensors([2, 0.9], heat=right_only)).extent
    assert (extent.right, extent.left, extent.total) == (2, 0, 2)
    assert score(RELEASE, tensors([2, 0.9], heat=nothing)).extent.total == 2.9


def test_a_tilted_lung_that_crosses_the_middle_is_not_counted_as_the_other():
    turn = cv2.getRotationMatrix2D((128, 128), 20, 0.9)
    lungs = replace(LUNGS, mask=cv2.warpAffine(MASK, turn, MASK.shape))
    right = cv2.warpAffine(MASK * (np.arange(SIZE) < 128), turn, MASK.shape) > 0.5
    assert np.array_equal(opaque_region(lung_map(lungs, tensors([4, 0], lungs=lungs)), 4, 0).mask, right)


def test_lungs_that_are_cut_off_leave_an_opacity_firm_and_no_all_clear():
    cut_off = [wording.notice(NoticeCode.LUNGS_CUT_OFF)]
    opaque = score(RELEASE, tensors([2, 2], covid=True), cut_off)
    assert (opaque.findings[OPACITY].decision, opaque.warnings) == ("present", (cut_off[0].text,))
    assert score(RELEASE, tensors([0, 0], present=False), cut_off).findings[OPACITY].decision == "indeterminate"


def test_people_are_shown_no_number_for_a_patient_outside_the_range_and_mail_holds_no_age():
    result = score(
        RELEASE, tensors([2, 2]), [wording.notice(NoticeCode.AGE_OUT_OF_RANGE, age=3, youngest=18, oldest=99)]
    )
    assert result.as_json()["covid_probability"] > 0
    assert wording.figures(result.scores) == []
    assert "%" not in result._repr_html_().partition("</style>")[2]
    words = wording.summary_without_age(result.scores, result.notices)
    assert words == "Indeterminate for lung opacity, because the release is not for this patient."


def test_a_film_in_doubt_has_no_opacity_outlined():
    picture = overlay(notices=[wording.notice(NoticeCode.AGE_UNREADABLE)])
    assert (picture[..., 2] - picture[..., 0]).max() < 150


def test_extent_and_the_map_are_measured_against_the_readers():
    def film(number, patient, total):
        labels = OpacityLabels(total=total, boxes=(Box(0, 0, 1, 1),))
        return Film(f"line {number}", Path(), "", patient, opacity=labels, entry=Path())

    # Of the three clear changes, one is followed, one is missed and one is reversed.
    rows = [("a", 1, 2), ("a", 4, 3), ("b", 2, 4), ("b", 6, 4), ("c", 8, 5), ("c", 5, 6), ("d", 3, 1), ("d", 4, 2)]
    cases = [
        Case(film(at, patient, truth), [], 0, None, at > 1, None, score(RELEASE, tensors([served / 2] * 2)).scores)
        for at, (patient, truth, served) in enumerate(rows)
    ]
    found = opacity_figures(Screening(cases, [(film(9, "e", 8), Reason.NO_LUNGS)]))
    extent, (_, truth, served) = found["extent"]["local"], zip(*rows, strict=True)
    assert (extent["films"], extent["not_screened"], extent["changes"]) == (9, 1, 3)
    assert extent["correlation"]["value"] == pytest.approx(np.corrcoef(truth, served)[0, 1])
    assert extent["mean_error"]["value"] == pytest.approx(14 / 8)
    assert extent["direction_of_change"]["value"] == pytest.approx(1 / 3)
    assert found["map"]["local"]["peak_in_a_box"]["value"] == pytest.approx(6 / 9)
