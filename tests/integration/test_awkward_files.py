"""Ordinary files from other software, each made from a film whose own answer is known."""

import csv

import pytest


def codes(result):
    return [notice.code for notice in result.notices]


@pytest.mark.parametrize(
    ("name", "warnings"),
    [
        ("film.tif", []),
        ("film.bmp", []),
        ("film.jp2", []),
        ("webp_named.png", []),
        ("jpeg_xl.dcm", []),
        ("padded_1024_bytes.dcm", []),
        ("frames_1A.dcm", []),
        ("jpeg_no_end_marker.dcm", []),
        ("float_pixels.dcm", []),
        ("j2k_16_used_said_12.dcm", []),
        ("shutter_white_border.dcm", []),
        ("part_SKULL.dcm", ["body_part_tag_ignored"]),
        ("part_ABDOMEN.dcm", ["body_part_tag_ignored"]),
    ],
)
def test_it_gets_the_clean_films_answer(screener, data, name, warnings):
    with (data / "awkward/index.csv").open() as file:
        made_from = next(row["made_from"] for row in csv.DictReader(file) if row["file"] == name)
    result, clean = screener.screen_many([data / "awkward" / name, data / made_from])
    assert result.scores, result.reason
    # One of the clean films lies right at the threshold.
    assert result.scores.decision is clean.scores.decision or codes(result) == ["borderline"]
    assert result.scores.probability == pytest.approx(clean.scores.probability, rel=0.2)
    assert [code for code in codes(result) if code != "borderline"] == warnings


@pytest.mark.parametrize(
    ("name", "age"),
    [("age_2.5Y.dcm", 2.5), ("age_5_YRS.dcm", 5), ("child_no_study_date.dcm", 4), ("born_on_study_date.dcm", 0)],
)
def test_a_child_is_indeterminate_with_the_age_that_was_read(screener, data, name, age):
    result = screener.screen(data / "awkward" / name)
    assert (result.scores.decision, result.age_years, codes(result)) == ("indeterminate", age, ["age_out_of_range"])
    assert f"reads as {age}" in result.summary


@pytest.mark.parametrize(("name", "advice"), [("film.heic", "HEIC picture: save it as"), ("export.zip", "unzip")])
def test_another_format_is_named(screener, data, name, advice):
    result = screener.screen(data / "awkward" / name)
    assert result.reason_code == "unsupported_format"
    assert advice in result.reason
