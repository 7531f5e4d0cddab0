"""The pixels decide a radiograph's body part and view, whatever the tags say."""

from collections import Counter

import cv2
import pytest

from lungate.results.reasons import Reason
from tests.kit import forms


@pytest.mark.parametrize(
    ("tags", "code"),
    [
        ({"BodyPartExamined": "SKULL"}, "body_part_tag_ignored"),
        ({"BodyPartExamined": "TSPINE"}, "body_part_tag_ignored"),
        ({"ViewPosition": "LL"}, "view_tag_ignored"),
    ],
)
def test_a_mistagged_chest_is_screened_with_a_warning(screener, film, tags, code):
    result = screener.screen(forms.dicom(forms.sample(), **tags))
    assert result.scores == screener.screen(film).scores
    assert [notice.code for notice in result.notices] == [code]
    assert next(iter(tags.values())) in result.warnings[0]


@pytest.mark.parametrize(
    ("folder", "tags", "reason"),
    [
        ("knee", {"BodyPartExamined": "KNEE"}, Reason.OTHER_BODY_PART),
        ("knee", {"BodyPartExamined": "CHEST"}, Reason.NOT_A_CHEST),
        ("abdomen", {"BodyPartExamined": "ABDOMEN"}, Reason.OTHER_BODY_PART),
        ("lateral_chest", {"ViewPosition": "LL"}, Reason.NOT_FRONTAL),
        ("lateral_chest", {"ViewPosition": "PA"}, Reason.NOT_FRONTAL),
    ],
)
def test_other_radiographs_are_refused_by_their_pixels(screener, data, folder, tags, reason):
    files = sorted((data / "not_frontal" / folder).iterdir())
    films = [forms.dicom(cv2.imread(str(file), cv2.IMREAD_GRAYSCALE), **tags) for file in files]
    assert Counter(result.reason_code for result in screener.screen_many(films)) == {reason: len(files)}


def test_real_files_of_other_parts_are_refused_with_their_cause(screener, data):
    for file in data.glob("dicom/other_*.dcm"):
        expected = Reason.OTHER_BODY_PART if file.name.startswith("other_RG") else Reason.OTHER_MODALITY
        assert screener.screen(file).reason_code is expected, file.name
