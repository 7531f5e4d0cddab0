"""What follows from the attributes that a segmenter names. A stand-in segmenter names them here."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungate.imaging.image import DETAIL, SIZE, GreyImage, Tags
from lungate.pipeline import gate
from lungate.pipeline.age import check_age
from lungate.pipeline.attributes import Attribute, check_one_whole_chest
from lungate.pipeline.gate import Pose
from lungate.pipeline.overlays import over_whole
from lungate.pipeline.preprocess import Segmentation, find_lungs
from lungate.pipeline.screening import needs_detail
from lungate.releases.model import Input
from lungate.results.reasons import Reason, Refusal
from lungate_training.models.segmenter.scenes import Scene

READS = Input(reads="film", size=(SIZE, SIZE), normalisation="standard")
WHOLE = (0, 0, 1, 1)


def picture(top, left, bottom, right, side=SIZE):
    """Dark lungs in this box of a bright picture."""
    pixels = np.ones((side, side), np.float32)
    pixels[round(top * side) : round(bottom * side), round(left * side) : round(right * side)] = 0
    return pixels


def seeing(*attributes):
    """It calls whatever is dark a lung, in an upright film."""
    return lambda image: Segmentation(-20 * np.sign(image), 9 * np.eye(gate.VERDICTS)[0], dict.fromkeys(attributes, 3))


@given(st.integers(0, 3), st.booleans(), st.booleans())
def test_any_pose_is_undone_and_a_mask_follows_it_without_being_inverted(turns, inverted, mirrored):
    pose, pixels = Pose(turns, inverted, mirrored), np.arange(12).reshape(3, 4) / 16
    assert np.array_equal(pose.undo(pose.apply(pixels)), pixels)
    assert np.array_equal(pose.placement.apply(1 - pixels if inverted else pixels), pose.apply(pixels))


def test_a_mirrored_film_is_read_the_right_way_round_and_its_mask_lies_as_it_was_sent():
    sent = picture(0.2, 0.1, 0.8, 0.4)
    lungs = find_lungs(seeing(Attribute.MIRRORED), READS, GreyImage(sent, sent.shape, WHOLE))
    assert np.array_equal(lungs.pixels, np.fliplr(sent))
    assert lungs.mask[128, 190] == 1
    assert np.mean((over_whole(lungs.image, lungs.pose, lungs.mask, sent.shape) > 0.5) == (sent == 0)) > 0.999
    assert [notice.code for notice in lungs.notices()] == ["mirrored"]


def test_a_film_is_cut_out_of_its_surround_from_the_finest_copy():
    box = 0.1, 0.6, 0.4, 0.8
    image = GreyImage(picture(*box), (2000, 2000), (0, 0.5, 1, 1))
    coarse = find_lungs(seeing(Attribute.SURROUND), READS, image)
    assert needs_detail(coarse.notices())

    image.resized[DETAIL] = picture(*box, side=DETAIL[0])
    lungs = find_lungs(seeing(Attribute.SURROUND), READS, image)
    assert lungs.mask.mean() == pytest.approx(1 / 1.4**2, abs=0.03)
    assert np.abs(np.diff(lungs.pixels)).max() > np.abs(np.diff(coarse.pixels)).max()
    rows, columns = np.nonzero(over_whole(lungs.image, lungs.pose, lungs.mask, (1000, 1000)) > 0.5)
    assert [rows.min(), columns.min(), rows.max(), columns.max()] == pytest.approx([100, 800, 400, 900], abs=4)


def test_nothing_is_cut_out_of_several_films_or_of_a_film_that_fills_its_picture():
    small, large = (GreyImage(picture(*box), (900, 900), WHOLE) for box in ((0.1, 0.6, 0.4, 0.8), (0.1, 0.1, 0.9, 0.9)))
    assert not find_lungs(seeing(Attribute.SURROUND, Attribute.SEVERAL_FILMS), READS, small).had_surround
    assert not find_lungs(seeing(Attribute.SURROUND), READS, large).had_surround


@pytest.mark.parametrize("name", ["partial_chest", "several_films"])
def test_what_is_not_one_whole_chest_is_refused(name):
    check_one_whole_chest({name: -1})
    with pytest.raises(Refusal) as refusal:
        check_one_whole_chest({name: 1})
    assert refusal.value.reason is Reason(name)


@pytest.mark.parametrize(
    ("age", "ages", "codes"), [(None, (18, 120), ["looks_like_a_child"]), (40, (18, 120), []), (None, (0, 120), [])]
)
def test_a_childs_look_counts_only_with_no_age_and_a_release_for_adults(age, ages, codes):
    assert [notice.code for notice in check_age(age, Tags(), ages, looks_like_a_child=True)[1]] == codes


@given(st.integers(0, 2**32))
def test_a_made_up_scene_keeps_its_lungs_where_they_are_drawn(seed):
    rng, pixels = np.random.default_rng(seed), picture(0.2, 0.2, 0.7, 0.8)
    scene = Scene(pixels, 1 - pixels)
    scene.cut(rng)
    assert np.allclose(scene.lungs, 1 - scene.pixels, atol=1e-5)
    assert scene.attributes.get(Attribute.CUT_OFF) or not scene.attributes.get(Attribute.PARTIAL_CHEST)
    scene.frame(rng)
    assert np.median(scene.pixels[scene.lungs > 0.99]) < 0.4
