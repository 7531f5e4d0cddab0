"""Which film of a study is used, and how it compares with the previous study's."""

from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, uid

from lungate.imaging.decode import decode
from lungate.pipeline.comparison import NOISE
from lungate.pipeline.studies import answer_study
from lungate.results.acquisition import Acquisition
from lungate.results.film import Result
from lungate.results.reasons import Reason, Refusal
from lungate.study_wire import study_from_wire, study_to_wire
from tests.kit import forms
from tests.kit.results import with_opacity

EARLY, LATE = datetime(2026, 3, 1, 9, 0), datetime(2026, 3, 1, 9, 4)


def film(name="", **acquisition):
    return with_opacity(1, 1, instance_uid=name, acquisition=Acquisition(**acquisition))


def refused(reason):
    return Result.refused(Refusal(reason, "of some cause"), "made-up")


def answer(results, previous=None, quality=None):
    release = SimpleNamespace(quality={NOISE: 1.2} if quality is None else quality)
    return answer_study(results, previous, {"made-up": release}, "made-up")


@pytest.mark.parametrize(
    ("other", "used", "choice", "omission"),
    [
        (refused(Reason.NOT_FRONTAL), film(), "only_film", "not_screened"),
        (film(derived=True, time=LATE), film(time=EARLY), "original", "derived"),
        (film(derived=True, secondary=True), film(derived=True), "original", "derived"),
        (film(derived=True, source_uids=("1.2",)), film("1.2", derived=True), "original", "derived"),
        (film(time=EARLY, number=(9, 9)), film(time=LATE), "latest", "repeated"),
        (film(time=EARLY, derived=True), film(time=LATE, derived=True), "latest", "repeated"),
        (film(time=LATE, number=(1, 2)), film(number=(2, 1)), "latest", "repeated"),
        (film(derived=True, time=LATE, number=(1, 2)), film(derived=True, time=LATE), "first_copy", "derived"),
    ],
)
def test_the_film_that_is_used_whatever_the_order(other, used, choice, omission):
    for index, results in enumerate([[used, other], [other, used]]):
        study = answer(results)
        assert (study.index, study.choice) == (index, choice)
        assert [(each.index, each.omission) for each in study.passed_over] == [(1 - index, omission)]


def test_a_study_with_no_score_gives_the_refusal_that_may_be_its_frontal_film():
    reasons = [Reason.NOT_FRONTAL, Reason.NO_LUNGS, Reason.TRUNCATED]
    for count in (1, 2, 3):
        study = answer([refused(reason) for reason in reasons[:count]])
        assert (study.choice, study.result.reason_code) == ("none_screened", reasons[count - 1])


acquisitions = st.builds(
    Acquisition,
    derived=st.booleans(),
    secondary=st.booleans(),
    source_uids=st.sampled_from([(), ("1",), ("2",)]),
    time=st.sampled_from([None, EARLY, LATE]),
    number=st.tuples(st.integers(0, 2), st.integers(0, 2)),
)
films = st.builds(with_opacity, acquisition=acquisitions, instance_uid=st.sampled_from(["", "1", "2"]))
refusals = st.sampled_from(sorted(set(Reason) - {Reason.BAD_REQUEST})).map(refused)


@given(st.lists(films | refusals, min_size=1, max_size=6), st.none() | films | refusals)
def test_every_film_is_accounted_for_and_the_answer_survives_the_wire(results, previous):
    study = answer(results, previous)
    assert sorted([study.index, *(each.index for each in study.passed_over)]) == list(range(len(results)))
    assert bool(study.result.scores) == any(result.scores for result in results)
    assert all(each.reason for each in study.passed_over)
    assert study_from_wire(study_to_wire(study)) == study


@pytest.mark.parametrize(
    ("before", "now", "direction"),
    [(1.1, 2.3, "worse"), (1.1, 2.2, "unchanged"), (3.3, 2.1, "better"), (0, 0, "unchanged")],
)
def test_a_change_counts_from_the_noise_up(before, now, direction):
    study = answer([with_opacity(now)], with_opacity(before))
    assert (study.change.direction, study.change.previous_total) == (direction, before)
    assert study.summary.startswith(study.result.summary) and direction.capitalize() in study.summary


def test_what_cannot_be_compared_says_why():
    now, before = film(time=EARLY), with_opacity(4, 4)
    cases = {
        "no_noise": answer([now], before, quality={}),
        "no_extent": answer([replace(now, scores=replace(now.scores, extent=None))], before),
        "not_screened": answer([refused(Reason.BLANK)], before),
        "previous_not_screened": answer([now], refused(Reason.BLANK)),
        "other_release": answer([now], replace(before, release="older")),
        "indeterminate": answer([with_opacity(doubts=("of a doubt",))], before),
        "previous_indeterminate": answer([now], with_opacity(doubts=("of a doubt",))),
        "previous_is_later": answer([now], film(time=LATE)),
    }
    for code, study in cases.items():
        assert (study.change.reason_code, study.change.direction, study.change.difference) == (code, None, None)
        assert study.as_json()["change"]["text"].startswith("Not compared with the previous study, because")
        assert study.summary == study.result.summary
    assert answer([now]).change is None


def acquisition(**tags):
    return decode(forms.dicom(forms.sample((128, 128)), **tags)).tags.acquisition


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_tags_tell_how_and_when_a_film_was_made():
    source = Dataset()
    source.ReferencedSOPInstanceUID = "1.2.3"
    copy = acquisition(ImageType=["DERIVED", "SECONDARY"], SourceImageSequence=[source], SeriesNumber=3)
    assert copy == Acquisition(True, True, ("1.2.3",), None, (3, 0))
    assert acquisition(SOPClassUID=uid.SecondaryCaptureImageStorage).secondary
    assert acquisition(AcquisitionDateTime="20260301090400.5+0100", StudyTime="0800").time == LATE
    assert acquisition(StudyDate="20260301", AcquisitionTime="0904", StudyTime="0800").time == LATE
    assert acquisition(StudyDate="20260301", AcquisitionTime="2599", StudyTime="0900").time == EARLY


def in_colour(rgb):
    tags = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
    return forms.dicom(rgb, SOPClassUID=uid.SecondaryCaptureImageStorage, **tags)


def test_a_heat_map_and_a_quality_control_image_get_no_score_but_a_grey_capture_does():
    grey = np.dstack([forms.eight_bit(forms.sample((300, 300)))] * 3)
    heat = cv2.addWeighted(grey, 0.6, cv2.circle(grey.copy(), (90, 160), 25, (255, 40, 0), -1), 0.4, 0)
    files = {
        Reason.COLOUR_CAPTURE: in_colour(heat),
        Reason.QUALITY_CONTROL: forms.dicom(forms.sample((128, 128)), QualityControlImage="YES"),
    }
    for reason, file in files.items():
        with pytest.raises(Refusal) as refusal:
            decode(file)
        assert refusal.value.reason is reason and refusal.value.study_uid
    tinted = (grey * [0.9, 0.95, 1]).astype(np.uint8)
    assert np.abs(decode(in_colour(tinted)).pixels - decode(in_colour(grey)).pixels).mean() < 0.01
